// Quotas, and fair shares between tenants.

#include "absl/strings/str_cat.h"
#include "tests/sim/matchers.h"
#include "tests/sim/rig.h"

namespace peercopy::test {
namespace {

class Tenants : public testing::Test {
 protected:
  Tenants() { rig->ActAs("small"); }

  const std::unique_ptr<Rig> rig =
      Rig::Stepped({}, {.fabric = {.host_budget = kGiB,
                                   .staging_bytes = 256 * kKiB,
                                   .slot_bytes = 64 * kKiB},
                        .tenants = {{"small",
                                     {.devices = {1},
                                      .device_bytes = 8 * kMiB,
                                      .contexts = 1,
                                      .host_bytes = 4 * kMiB,
                                      .buffers = 3,
                                      .operations = 64}},
                                    {"other", {}}}});
};

TEST_F(Tenants, BytesAndBuffersKeepToTheQuotaAcrossWorkers) {
  ASSERT_EQ(rig->Allocate({"device"}, 8 * kMiB)->kernel, "sim1");
  ASSERT_OK(rig->Allocate({"host", 0, "", Location::kHost}, 4 * kMiB));
  ASSERT_OK(rig->ReplaceWorker());
  rig->ActAs("small");
  EXPECT_THAT(rig->Allocate({"more"}, 1),
              Fails(Reason::kQuotaExceeded, "quota of 8 MiB"));
  EXPECT_THAT(rig->Run<BufferInfo>(verbs::Resize, "host", 5 * kMiB),
              Fails(Reason::kQuotaExceeded, "quota of 4 MiB"));
  ASSERT_OK(rig->Allocate({"empty"}, 0));
  EXPECT_THAT(rig->Allocate({"fourth"}, 0),
              Fails(Reason::kQuotaExceeded, "3 buffers"));
  ASSERT_OK(rig->Free("device"));
  EXPECT_OK(rig->Allocate({"more"}, 8 * kMiB));
}

TEST_F(Tenants, OtherDevicesDoNotExistAndContextsAreCounted) {
  EXPECT_THAT(rig->Allocate({"a", 0, "sim0"}, 1),
              Fails(Reason::kKernelNotFound, ""));
  EXPECT_THAT(rig->Run<KernelInfo>(verbs::CreateKernel, "k", "0", false),
              Fails(Reason::kDeviceNotFound, ""));
  ASSERT_OK(rig->Run<KernelInfo>(verbs::CreateKernel, "first", "1", true));
  EXPECT_THAT(rig->Run<KernelInfo>(verbs::CreateKernel, "second", "1", true),
              Fails(Reason::kQuotaExceeded, "dedicated"));
}

TEST_F(Tenants, AFullQueueRefusesOnlyItsTenant) {
  rig->Put({"a"}, "x");
  for (int i = 0; i < 64; ++i) rig->StartWrite("a", 0, "y");
  EXPECT_THAT(rig->Await(rig->StartWrite("a", 0, "z")),
              Fails(Reason::kQuotaExceeded, "pending operations"));
  rig->ActAs("other");
  EXPECT_EQ(rig->Get(rig->Put({"a"}, "other's")), "other's");
}

TEST_F(Tenants, ManyClientsGetTheirTenantNoMoreOfTheLink) {
  const auto start = [&](int clients) {
    std::vector<CopySpec> specs;
    specs.reserve(clients);
    for (int i = 0; i < clients; ++i) {
      specs.push_back(
          {.source = rig->Allocate({absl::StrCat("from", i), 0, "sim0",
                                    Location::kHost},
                                   4 * kMiB)
                         .value(),
           .destination =
               rig->Allocate({absl::StrCat("to", i), 0, "sim0"}, 4 * kMiB)
                   .value()});
    }
    return specs;
  };
  rig->ActAs("other");
  const std::vector<CopySpec> many = start(8);
  rig->ActAs("operator");
  const Pending<CopyResult> lone = rig->StartCopy(start(1).front());
  rig->ActAs("other");
  std::vector<Pending<CopyResult>> crowd;
  crowd.reserve(many.size());
  for (const CopySpec& spec : many) crowd.push_back(rig->StartCopy(spec));
  ASSERT_OK(rig->Await(lone));
  uint64_t moved = 0;
  for (const auto& copy : crowd) moved += copy.operation->progress().bytes_done;
  EXPECT_NEAR(moved, 4 * kMiB, kMiB);
}

}  // namespace
}  // namespace peercopy::test
