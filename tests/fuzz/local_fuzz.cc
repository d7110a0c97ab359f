// Packets on the local socket, each after a byte that gives its length. An even
// first byte puts a sound greeting before them.

#include <sys/socket.h>

#include "absl/log/check.h"
#include "lib/wire/local_socket.h"
#include "server/local/session.h"
#include "tests/fuzz/stage.h"

namespace peercopy::test {
namespace {

void Serve(std::string_view input) {
  const Stage stage;
  Rig& rig = stage.rig();
  const ServerOptions options;
  Tenants tenants(options);
  tenants.Open({&rig.engine()});
  int ends[2];
  CHECK_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
  const UniqueFd client(ends[0]);
  const SharedMemory ring = SharedMemory::Create(wire::kRingBytes).value();
  {
    LocalSession session(tenants, kOperator, UniqueFd(ends[1]),
                         absl::OkStatus());
    const auto send = [&](std::string_view bytes) {
      return SendPacket(client.get(), bytes, {ring.fd()}).ok() &&
             session.Receive().ok();
    };
    local::v1::Open open;
    open.set_version(wire::kLocalVersion);
    if (input[0] % 2 == 0) CHECK(send(open.SerializeAsString()));
    for (input.remove_prefix(1); !input.empty(); rig.Step(5)) {
      const std::string_view packet =
          input.substr(1, static_cast<uint8_t>(input[0]));
      input.remove_prefix(packet.size() + 1);
      if (!send(packet)) break;
    }
  }
  while (rig.engine().pending_operations() > 0) rig.Step();
  CHECK(rig.engine().Inspect([](const Catalog& catalog) {
    return catalog.lease_count() == 0 && catalog.mapping_count() == 0;
  }));
}

}  // namespace
}  // namespace peercopy::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size > 0) {
    peercopy::test::Serve({reinterpret_cast<const char*>(data), size});
  }
  return 0;
}
