#ifndef PEERCOPY_LIB_TRANSFER_LINK_TESTER_H_
#define PEERCOPY_LIB_TRANSFER_LINK_TESTER_H_

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/base/clock.h"
#include "lib/base/keeper.h"
#include "lib/device/device.h"
#include "lib/memory/allocator.h"
#include "peercopy/types.h"

namespace peercopy {

struct Link {
  LinkState state = LinkState::kUnavailable;
  std::string reason;
};

// Sends test bytes over peer links, because drivers report success on links
// that corrupt or hang. It keeps what a hung test used, so it should live as
// long as the devices do.
class LinkTester {
 public:
  static constexpr Duration kDeadline = std::chrono::seconds(5);

  struct End {
    Device& device;
    Allocator& allocator;
  };

  LinkTester(Clock& clock, Keeper& keeper);
  ~LinkTester();

  // Tests one direction, with the kind of memory and the call used in service.
  // The keeper remembers the verdict, even that the test killed its process.
  absl::StatusOr<Link> TestOnce(End source, End destination);

 private:
  class Trial;

  Link Test(End source, End destination);

  Clock& clock_;
  Keeper& keeper_;
  std::vector<std::unique_ptr<Trial>> unfinished_;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_LINK_TESTER_H_
