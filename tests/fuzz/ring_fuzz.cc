// The input is a ring's entries, their names, and the host buffer that
// describes a batch, all at once.

#include <cstring>

#include "absl/log/check.h"
#include "server/local/ring_server.h"
#include "tests/fuzz/stage.h"

namespace peercopy::test {
namespace {

void Serve(std::string_view input) {
  const Stage stage;
  Rig& rig = stage.rig();
  const Id lease =
      rig.Run<verbs::OpenedLease>(verbs::OpenLease, BufferRef())->id;
  rig.Put({.lease_id = lease, .location = Location::kHost}, input);
  SharedMemory memory = SharedMemory::Create(wire::kRingBytes).value();
  auto& ring = *reinterpret_cast<wire::RingMemory*>(memory.data());
  uint64_t count = 0;
  for (; input.size() >= sizeof(wire::RingRequest) && count < 64;
       input.remove_prefix(sizeof(wire::RingRequest))) {
    auto& entry = ring.requests[count];
    std::memcpy(&entry.contents, input.data(), sizeof entry.contents);
    auto& names = ring.texts[entry.contents.slot % wire::kRingSlots].names;
    names.source[0] = 'a';
    names.destination[0] = names.counter[0] = 'b';
    input.copy(names.kernel, sizeof names.kernel);
    entry.sequence = ++count;
  }
  bool hung_up = false;
  const auto server = RingServer::Create(rig.engine(), {lease},
                                         {std::move(memory), {nullptr, {}}},
                                         [&] { hung_up = true; })
                          .value();
  for (int step = 0; step < 200; ++step, rig.Step()) server->Poll();
  CHECK(hung_up || ring.taken == count);
  server->Close();
  CHECK_OK(rig.Run<Id>(verbs::CloseLease, lease));
  while (rig.engine().pending_operations() > 0) rig.Step();
}

}  // namespace
}  // namespace peercopy::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  peercopy::test::Serve({reinterpret_cast<const char*>(data), size});
  return 0;
}
