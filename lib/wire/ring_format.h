// The shared memory through which a local client submits operations and learns
// their outcomes. The daemon trusts none of it.

#ifndef PEERCOPY_LIB_WIRE_RING_FORMAT_H_
#define PEERCOPY_LIB_WIRE_RING_FORMAT_H_

#include <atomic>
#include <cstdint>

#include "lib/base/names.h"
#include "lib/base/shared_memory.h"
#include "lib/base/units.h"

namespace peercopy::wire {

// Rises with any change to this file, batch_format.cc or local.proto.
inline constexpr uint32_t kLocalVersion = 1;

// How many operations a client can have in flight.
inline constexpr uint32_t kRingSlots = 1024;
// And how many requests on its socket.
inline constexpr uint32_t kMaxSocketRequests = 128;
// A slot can have a stale cancellation, an operation and its cancellation
// queued.
inline constexpr uint32_t kRingEntries = 4 * kRingSlots;

enum class RingKind : uint8_t {
  kCopy,
  // One that needs more than a request has room for: the slot's text is a
  // v1.CopySpec of `size` bytes.
  kCopyMessage,
  // Its parts are in the range of the source, as batch_format.h lays them out.
  kBatch,
  // Completes at once, and so shows that all before it was accepted.
  kBarrier,
  // Gives the source's description, as that of a new buffer.
  kDescribe,
  // Ends the mapping or lease, or frees the leased buffer, whose id is
  // `source`.
  kRelease,
  kRaiseCounter,
  // For the counter, or the source's name, to reach `size`.
  kWaitForCounter,
  kWaitForName,
  // Cancels the operation in `slot`. It has no completion of its own.
  kCancel,
};

struct RingRequest {
  uint16_t slot;
  RingKind kind;
  // A RouteDemand, and a Location or 0.
  uint8_t route : 2;
  uint8_t location : 2;
  uint8_t has_size : 1;
  uint8_t size_is_limit : 1;
  // If set, `destination` is the new buffer's lease.
  uint8_t makes_buffer : 1;
  // The lengths of the names in the slot's text.
  uint8_t source_name;
  uint8_t destination_name;
  uint8_t counter_name;
  uint8_t kernel_name;
  uint64_t source;
  uint64_t source_lease;
  uint64_t source_offset;
  uint64_t destination;
  uint64_t destination_offset;
  uint64_t size;
};

struct RingOutcome {
  uint16_t slot;
  // An absl::StatusCode, a Reason and a Route.
  uint8_t code;
  uint8_t reason;
  uint8_t route;
  // The error's message or the route's reason: in `text` if it fits, and
  // otherwise in the slot's text.
  uint16_t text_size;
  // Of the v1.Buffer message in the slot's text, or 0.
  uint16_t new_buffer_size;
  uint64_t bytes;
  // A counter's value or a name's generation.
  uint64_t value;
  double seconds;
  char text[80];
};

// Entry n of a queue is ready when its sequence is n + 1. With the sequence and
// the contents side by side, the other end takes a single cache miss.
template <typename Contents>
struct alignas(64) Sequenced {
  std::atomic<uint64_t> sequence;
  Contents contents;
};
static_assert(sizeof(Sequenced<RingRequest>) == 64);
static_assert(sizeof(Sequenced<RingOutcome>) == 128);

union RingText {
  struct {
    char source[kMaxNameBytes];
    char destination[kMaxNameBytes];
    char counter[kMaxNameBytes];
    char kernel[kMaxNameBytes];
  } names;
  struct {
    char text[3 * kMaxNameBytes];
    char new_buffer[5 * kMaxNameBytes];
  } outcome;
  char message[8 * kMaxNameBytes];
};

struct RingMemory {
  // While set, the client rings the doorbell after submitting.
  alignas(64) std::atomic<uint32_t> daemon_asleep;
  // A futex that changes with each outcome, and how many threads sleep on it.
  alignas(64) std::atomic<uint32_t> events;
  std::atomic<uint32_t> sleepers;

  // How many requests the daemon has begun on. After a crash, the rest are
  // known not to have run.
  alignas(64) std::atomic<uint64_t> taken;
  Sequenced<RingRequest> requests[kRingEntries];
  Sequenced<RingOutcome> outcomes[kRingSlots];
  RingText texts[kRingSlots];
};

inline constexpr uint64_t kRingBytes = RoundUp(sizeof(RingMemory), kPageBytes);

// Changes `events` and wakes those who sleep on it.
void Announce(RingMemory& ring);

// Sleeps until `events` is no longer `seen`, or for `nanoseconds` at most.
void AwaitEvent(RingMemory& ring, uint32_t seen, int64_t nanoseconds);

}  // namespace peercopy::wire

#endif  // PEERCOPY_LIB_WIRE_RING_FORMAT_H_
