#ifndef PEERCOPY_TESTS_SIM_EVERY_BACKEND_H_
#define PEERCOPY_TESTS_SIM_EVERY_BACKEND_H_

#include <memory>
#include <string>

#include "tests/sim/rig.h"

namespace peercopy::test {

struct Variant {
  std::string name;
  RigOptions options;
};
inline void PrintTo(const Variant& variant, std::ostream* out) {
  *out << variant.name;
}

// The back end alone, or as four devices that have no link from 2 to 3.
inline Variant Plain(std::string name, Backend backend) {
  return {std::move(name), {backend}};
}
inline Variant AsFourDevices(std::string name, Backend backend) {
  const auto link = [](int from, int to) {
    return from == 2 && to == 3 ? SimLink::kAbsent : SimLink::kWorks;
  };
  return {std::move(name), {backend, SimOptions{.devices = 4, .link = link}}};
}

inline auto EveryBackend() {
  return testing::Values(Plain("Host", Backend::kHost),
                         AsFourDevices("HostAsFour", Backend::kHost),
                         Plain("FakeDriver", Backend::kFakeCuda),
                         Plain("Gpu", Backend::kCuda),
                         AsFourDevices("GpuAsFour", Backend::kCuda));
}

// A fixture that runs on a Variant, and is skipped if that needs a missing GPU.
class OnBackend : public testing::TestWithParam<Variant> {
 protected:
  void SetUp() override {
    absl::StatusOr<std::unique_ptr<Rig>> made = Rig::Create(GetParam().options);
    if (GetParam().options.backend == Backend::kCuda &&
        absl::IsNotFound(made.status())) {
      GTEST_SKIP() << "no NVIDIA driver";
    }
    ASSERT_OK(made);
    rig = *std::move(made);
  }

  std::unique_ptr<Rig> rig;
};

}  // namespace peercopy::test

#endif  // PEERCOPY_TESTS_SIM_EVERY_BACKEND_H_
