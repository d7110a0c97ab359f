// Between the plain types and a ring's entries, at the client's end.

#ifndef PEERCOPY_CLIENT_CPP_RING_CODEC_H_
#define PEERCOPY_CLIENT_CPP_RING_CODEC_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "lib/wire/ring_format.h"
#include "peercopy/types.h"

namespace peercopy {

// The names in `spec`, which have been checked, go into `text`.
wire::RingRequest EncodeRequest(wire::RingKind kind, const CopySpec& spec,
                                uint16_t slot, wire::RingText& text);

// Any operation's value comes as `counter_value`.
absl::StatusOr<CopyResult> DecodeOutcome(const wire::RingOutcome& outcome,
                                         const wire::RingText& text);

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_RING_CODEC_H_
