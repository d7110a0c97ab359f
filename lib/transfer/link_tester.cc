#include "lib/transfer/link_tester.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <thread>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/types/span.h"
#include "lib/base/status.h"
#include "lib/base/units.h"

namespace peercopy {
namespace {

constexpr uint64_t kTestBytes = 2 * kMiB;
constexpr char kPassed[] = "the link carried test bytes correctly";

absl::Span<char> Bytes(const BlockPtr& pinned) {
  return {HostPointer(pinned->address()), kTestBytes};
}

}  // namespace

class LinkTester::Trial {
 public:
  explicit Trial(Clock& clock) : clock_(clock) {}

  absl::Status Prepare(End source, End destination) {
    RETURN_IF_ERROR(source_.Open(source));
    RETURN_IF_ERROR(destination_.Open(destination));
    return destination_.device->GrantAccess(source.device);
  }

  // The number of bytes that arrived wrong. After an error the streams may
  // still be running.
  absl::StatusOr<uint64_t> Run() {
    const absl::Span<char> sent = Bytes(source_.pinned);
    const absl::Span<char> received = Bytes(destination_.pinned);
    std::generate_n(reinterpret_cast<uint64_t*>(sent.data()),
                    sent.size() / sizeof(uint64_t), absl::InsecureBitGen());
    // A byte that the link never writes is then sure to be wrong.
    std::ranges::transform(sent, received.begin(), std::bit_not<char>());

    RETURN_IF_ERROR(Copy(source_, source_.device, source_.pinned));
    RETURN_IF_ERROR(
        Copy(destination_, destination_.device, destination_.pinned));
    RETURN_IF_ERROR(Cross());
    RETURN_IF_ERROR(
        Copy(destination_, destination_.pinned, destination_.device));
    return std::transform_reduce(sent.begin(), sent.end(), received.begin(),
                                 uint64_t{0}, std::plus(), std::not_equal_to());
  }

 private:
  struct Side {
    absl::Status Open(End end) {
      ASSIGN_OR_RETURN(
          device, end.allocator.AllocateWhole(Location::kDevice, kTestBytes));
      ASSIGN_OR_RETURN(
          pinned, end.allocator.AllocateWhole(Location::kHost, kTestBytes));
      ASSIGN_OR_RETURN(context, end.device.OpenContext(/*dedicated=*/false));
      ASSIGN_OR_RETURN(stream, context->CreateStream());
      return absl::OkStatus();
    }

    BlockPtr device;
    BlockPtr pinned;
    std::unique_ptr<Context> context;
    std::unique_ptr<Stream> stream;
    uint64_t fences = 0;
  };

  // Half by each of the two ways in which service writes over a link.
  absl::Status Cross() {
    constexpr uint64_t kHalf = kTestBytes / 2;
    const Address to = destination_.device->address();
    const Address from = source_.device->address();
    RETURN_IF_ERROR(source_.stream->Copy(to, from, kHalf));
    RETURN_IF_ERROR(
        source_.stream->Gather({{to + kHalf, from + kHalf, kHalf}}, kHalf));
    return Await(source_);
  }

  absl::Status Copy(Side& on, const BlockPtr& to, const BlockPtr& from) {
    RETURN_IF_ERROR(
        on.stream->Copy(to->address(), from->address(), kTestBytes));
    return Await(on);
  }

  absl::Status Await(Side& on) {
    RETURN_IF_ERROR(on.stream->Fence());
    ++on.fences;
    const Instant deadline = clock_.Now() + kDeadline;
    while (true) {
      const bool late = clock_.Now() > deadline;
      ASSIGN_OR_RETURN(const uint64_t passed, on.stream->Poll());
      if (passed == on.fences) return absl::OkStatus();
      if (late) {
        return absl::DeadlineExceededError(absl::StrFormat(
            "a copy did not finish in %g seconds", Seconds(kDeadline)));
      }
      std::this_thread::yield();
    }
  }

  Clock& clock_;
  Side source_;
  Side destination_;
};

LinkTester::LinkTester(Clock& clock, Keeper& keeper)
    : clock_(clock), keeper_(keeper) {}
LinkTester::~LinkTester() = default;

absl::StatusOr<Link> LinkTester::TestOnce(End source, End destination) {
  const std::string key =
      absl::StrCat(kLinkKeys, source.device.traits().info.uuid, "/",
                   destination.device.traits().info.uuid);
  ASSIGN_OR_RETURN(Kept verdict, keeper_.Get(key));
  if (!verdict.text.empty()) {
    return Link{
        verdict.text == kPassed ? LinkState::kVerified : LinkState::kFailed,
        std::move(verdict.text)};
  }
  RETURN_IF_ERROR(keeper_.Put(key, "a worker died during the link's test"));
  Link link = Test(source, destination);
  if (link.state == LinkState::kUnavailable) {
    // It could not be tested, and gets another chance.
    keeper_.Erase(key);
  } else {
    RETURN_IF_ERROR(keeper_.Put(key, link.reason));
  }
  return link;
}

Link LinkTester::Test(End source, End destination) {
  if (!source.device.CanAccess(destination.device)) {
    return {LinkState::kUnavailable, "the driver offers no peer access"};
  }
  auto trial = std::make_unique<Trial>(clock_);
  if (const absl::Status ready = trial->Prepare(source, destination);
      !ready.ok()) {
    return {LinkState::kUnavailable,
            absl::StrCat("the link could not be set up: ", ready.message())};
  }
  const absl::StatusOr<uint64_t> wrong = trial->Run();
  if (!wrong.ok()) {
    unfinished_.push_back(std::move(trial));
    return {LinkState::kFailed,
            absl::StrCat("the link's test failed: ", wrong.status().message())};
  }
  if (*wrong > 0) {
    return {LinkState::kFailed,
            absl::StrFormat("the link delivered %d of %d test bytes wrong; an "
                            "IOMMU or PCIe ACS is a common cause",
                            *wrong, kTestBytes)};
  }
  return {LinkState::kVerified, kPassed};
}

}  // namespace peercopy
