#include "lib/wire/ring_format.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

#include "absl/time/time.h"

namespace peercopy::wire {

void Announce(RingMemory& ring) {
  ++ring.events;
  if (ring.sleepers != 0) syscall(SYS_futex, &ring.events, FUTEX_WAKE, INT_MAX);
}

void AwaitEvent(RingMemory& ring, uint32_t seen, int64_t nanoseconds) {
  const timespec timeout = absl::ToTimespec(absl::Nanoseconds(nanoseconds));
  ++ring.sleepers;
  syscall(SYS_futex, &ring.events, FUTEX_WAIT, seen, &timeout);
  --ring.sleepers;
}

}  // namespace peercopy::wire
