// Peer links that are absent, refused, switched off, corrupting or hanging.

#include "tests/sim/rig.h"

namespace peercopy::test {
namespace {

using testing::HasSubstr;

LinkInfo FirstLink(Rig& rig) {
  return rig.engine().fabric().Topology().links.front();
}

// Copies from one device to another and checks the bytes.
CopyResult CopyAcross(Rig& rig, int from, int to) {
  const std::string bytes = RandomBytes(100'000, from * 100 + to);
  const BufferInfo source = rig.Put({"source", 0, rig.kernel(from)}, bytes);
  CopyResult result =
      rig.Copy({.source = source,
                .new_buffer = NewBuffer{"copy", 0, rig.kernel(to)}})
          .value();
  EXPECT_TRUE(SameBytes(rig.Get("copy"), bytes));
  EXPECT_OK(rig.Free(source));
  return result;
}

TEST(Links, ABadOneIsStagedInThatDirectionOnly) {
  for (const auto& [fault, state, cause] :
       {std::tuple(SimLink::kCorrupts, LinkState::kFailed,
                   "2 of 2097152 test bytes wrong"),
        std::tuple(SimLink::kHangs, LinkState::kFailed, "did not finish"),
        std::tuple(SimLink::kAbsent, LinkState::kUnavailable,
                   "no peer access")}) {
    const auto rig = Rig::Stepped({.link = [fault](int from, int) {
      return from == 0 ? fault : SimLink::kWorks;
    }});
    EXPECT_EQ(FirstLink(*rig).state, state);
    EXPECT_THAT(FirstLink(*rig).reason, HasSubstr(cause));
    const uint64_t tested = rig->sim().peer_copies();
    const CopyResult result = CopyAcross(*rig, 0, 1);
    EXPECT_EQ(result.route, Route::kStaged);
    EXPECT_THAT(result.reason, HasSubstr(cause));
    EXPECT_EQ(rig->sim().peer_copies(), tested);
    EXPECT_EQ(CopyAcross(*rig, 1, 0).route, Route::kPeer);
    EXPECT_THAT(rig->Copy({.source = "copy",
                           .new_buffer = NewBuffer{"x", 0, "sim1"},
                           .route = RouteDemand::kDirect}),
                Fails(Reason::kRouteUnavailable, cause));
  }
}

TEST(Links, EachOrderedPairIsTestedOverTheLinkItself) {
  EXPECT_EQ(Rig::Stepped({.devices = 3})->sim().peer_copies(), 2 * 6U);
}

TEST(Links, SwitchedOffOnesAreNotEvenTested) {
  RigOptions options;
  options.fabric.disabled_links = {{1, 0}};
  auto rig = Rig::Stepped({.devices = 3}, options);
  EXPECT_EQ(rig->sim().peer_copies(), 2 * 4U);
  EXPECT_EQ(FirstLink(*rig).state, LinkState::kDisabled);
  EXPECT_EQ(CopyAcross(*rig, 0, 1).route, Route::kStaged);
  EXPECT_EQ(CopyAcross(*rig, 0, 2).route, Route::kPeer);

  options.fabric.peer_access = false;
  rig = Rig::Stepped({.devices = 3}, options);
  EXPECT_THAT(CopyAcross(*rig, 0, 2).reason, HasSubstr("operator"));
  EXPECT_EQ(rig->sim().peer_copies(), 0U);
}

TEST(Links, TenDevicesWithALimitOfEightPeers) {
  const auto rig = Rig::Stepped({.devices = 10, .max_peers = 8});
  std::map<Route, int> routes;
  for (int from = 0; from < 10; ++from) {
    for (int to = 0; to < 10; ++to) {
      if (from != to) ++routes[CopyAcross(*rig, from, to).route];
    }
  }
  EXPECT_EQ(routes,
            (std::map<Route, int>{{Route::kPeer, 80}, {Route::kStaged, 10}}));
}

TEST(Links, AGrantRefusedInServiceMeansStaging) {
  const auto rig = Rig::Stepped();
  rig->sim().SetRefusalRates(0, 1);
  const CopyResult result = CopyAcross(*rig, 0, 1);
  EXPECT_EQ(result.route, Route::kStaged);
  EXPECT_THAT(result.reason, HasSubstr("refused access"));
  EXPECT_OK(rig->engine().fabric().health().status());
}

}  // namespace
}  // namespace peercopy::test
