// A real journal with changed bytes and a new end. A takeover may refuse it,
// but must then lose nothing.

#include "absl/log/check.h"
#include "lib/base/memory_file.h"
#include "tests/fuzz/stage.h"

namespace peercopy::test {
namespace {

void AddOneOfEach(Rig& rig) {
  CHECK_OK(rig.Run<KernelInfo>(verbs::CreateKernel, "k", "", false));
  CHECK_OK(rig.Run<uint64_t>(verbs::RaiseCounter, "c"));
  CHECK_OK(rig.Free(rig.Put({"gone", 0, "k"}, "")));
  rig.caller.lease = rig.Run<verbs::OpenedLease>(verbs::OpenLease, "b")->id;
  CHECK_OK(rig.Run<verbs::OpenedLease>(verbs::OpenLease, BufferRef()));
  CHECK_OK(rig.Run<verbs::Mapped>(
      verbs::Map, rig.Put({.lease_id = rig.caller.lease}, "leased"), false));
  rig.caller = {};
}

void TakeOverChanged(std::string_view input) {
  const Stage stage;
  Rig& rig = stage.rig();
  AddOneOfEach(rig);
  const Kept journal = rig.keeper().Get("journal/operator/").value();
  const auto keep = [&](std::string_view bytes) {
    CHECK_OK(rig.keeper().Put("journal/operator/", journal.text,
                              MakeMemoryFile(bytes)->get()));
  };
  const std::string sound = ReadFrom(journal.fd.get()).value();
  std::string changed = sound;
  for (; input.size() >= 3 && input[0] != 0; input.remove_prefix(3)) {
    changed[(static_cast<uint8_t>(input[0]) << 8 |
             static_cast<uint8_t>(input[1])) %
            changed.size()] = input[2];
  }
  keep(changed.append(input.substr(!input.empty())));

  if (!rig.ReplaceWorker().ok()) {
    keep(sound);
    CHECK_OK(rig.ReplaceWorker());
    CHECK_EQ(rig.Get("b"), std::string(300, 'b'));
    return;
  }
  CHECK_OK(rig.Run<uint64_t>(verbs::CloseAwaitedLeases));
  for (const BufferInfo& buffer :
       rig.engine().Inspect([](const Catalog& catalog) {
         return catalog.ListBuffers(0, 100, nullptr);
       })) {
    CHECK_OK(rig.Free(buffer));
  }
}

}  // namespace
}  // namespace peercopy::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  peercopy::test::TakeOverChanged({reinterpret_cast<const char*>(data), size});
  return 0;
}
