#ifndef PEERCOPY_TESTS_CLIENT_FIXTURE_H_
#define PEERCOPY_TESTS_CLIENT_FIXTURE_H_

#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "lib/base/endpoint.h"
#include "peercopy/client.h"
#include "server/server.h"
#include "tests/sim/rig.h"

namespace peercopy::test {

// Whether `condition` comes true within a generous time.
template <typename Condition>
bool Eventually(Condition condition) {
  for (int tries = 0; tries < 20'000 && !condition(); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return condition();
}

// A client of a server in this process, on simulated devices.
class Served : public testing::Test {
 protected:
  explicit Served(bool shared_memory = true) : shared_memory(shared_memory) {}
  ~Served() override {
    rig->sim().Pause(false);
    unlink(path.c_str());
    unlink(LocalSocketPath(path).c_str());
  }

  std::unique_ptr<Server> Serve() {
    std::vector<Entrance> entrances;
    entrances.push_back({std::string(kOperator),
                         UniqueFd(dup(grpc_socket.get())),
                         UniqueFd(dup(local_socket.get()))});
    std::unique_ptr<Server> started =
        Server::Create(std::move(entrances), {.descriptors = 4096}).value();
    started->Open({&rig->engine()});
    return started;
  }

  // `meanwhile` runs while the daemon has no worker.
  void ReplaceWorker(const std::function<void()>& meanwhile = [] {}) {
    server->HandOver();
    server.reset();
    meanwhile();
    ASSERT_OK(rig->ReplaceWorker());
    server = Serve();
  }

  BufferInfo Put(const char* name, std::string_view bytes,
                 const char* kernel = "") {
    return client.Put({name, 0, kernel}, bytes).value().buffer;
  }
  std::string Get(const BufferRef& buffer) {
    std::string bytes(client.GetBuffer(buffer).value().size, '?');
    EXPECT_OK(client.Read(buffer, 0, absl::MakeSpan(bytes)));
    return bytes;
  }
  bool Pending(uint64_t count) {
    return Eventually(
        [&] { return rig->engine().pending_operations() == count; });
  }

  Client Connect() const {
    return Client::Connect(
               {.endpoint = path, .threads = 4, .shared_memory = shared_memory})
        .value();
  }

  const bool shared_memory;
  const std::unique_ptr<Rig> rig = Rig::Create({.sim = SimOptions{}}).value();
  const uint64_t baseline = rig->UsedBytes();
  const std::string path =
      absl::StrCat("/tmp/peercopy-test-", getpid(), ".sock");
  UniqueFd grpc_socket = ListenAt(path, SOCK_STREAM).value();
  UniqueFd local_socket =
      ListenAt(LocalSocketPath(path), SOCK_SEQPACKET).value();
  std::unique_ptr<Server> server = Serve();
  const Client client = Connect();
};

}  // namespace peercopy::test

#endif  // PEERCOPY_TESTS_CLIENT_FIXTURE_H_
