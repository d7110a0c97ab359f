#include "client/cpp/ring_codec.h"

#include <string_view>

#include "lib/base/status.h"
#include "lib/wire/convert.h"

namespace peercopy {

wire::RingRequest EncodeRequest(wire::RingKind kind, const CopySpec& spec,
                                uint16_t slot, wire::RingText& text) {
  const auto store = [](const std::string& name, char* place) -> uint8_t {
    return name.copy(place, kMaxNameBytes);
  };
  const NewBuffer* made = spec.new_buffer ? &*spec.new_buffer : nullptr;
  if (kind == wire::RingKind::kCopy &&
      (spec.assign || !spec.through.empty() || spec.source.side ||
       spec.destination.side || (made && (made->mirrored || made->layout)))) {
    v1::CopySpec message;
    wire::ToProto(spec, &message);
    // Checked names and layouts fit. Nothing else may arrive cut short.
    const bool fits =
        message.SerializeToArray(text.message, sizeof text.message);
    return {.slot = slot,
            .kind = wire::RingKind::kCopyMessage,
            .size = fits ? message.ByteSizeLong() : 0};
  }
  return {
      .slot = slot,
      .kind = kind,
      .route = static_cast<uint8_t>(spec.route),
      .location = static_cast<uint8_t>(
          made && made->location ? static_cast<int>(*made->location) : 0),
      .has_size = spec.size.has_value(),
      .size_is_limit = spec.size_is_limit,
      .makes_buffer = made != nullptr,
      .source_name = store(spec.source.name, text.names.source),
      .destination_name = store(made ? made->name : spec.destination.name,
                                text.names.destination),
      .counter_name = store(spec.raise_counter, text.names.counter),
      .kernel_name = made ? store(made->kernel, text.names.kernel) : uint8_t{0},
      .source = spec.source.id,
      .source_lease = spec.source_lease_id,
      .source_offset = spec.source_offset,
      .destination = made ? made->lease_id : spec.destination.id,
      .destination_offset = spec.destination_offset,
      .size = spec.size.value_or(0)};
}

absl::StatusOr<CopyResult> DecodeOutcome(const wire::RingOutcome& outcome,
                                         const wire::RingText& text) {
  const std::string_view words(outcome.text_size <= sizeof outcome.text
                                   ? outcome.text
                                   : text.outcome.text,
                               outcome.text_size);
  if (outcome.code != 0) {
    return StatusFromParts(
        outcome.code, ReasonName(static_cast<Reason>(outcome.reason)), words);
  }
  CopyResult result{.route = static_cast<Route>(outcome.route),
                    .reason = std::string(words),
                    .bytes = outcome.bytes,
                    .seconds = outcome.seconds,
                    .counter_value = outcome.value};
  if (outcome.new_buffer_size > 0) {
    v1::Buffer message;
    message.ParseFromArray(text.outcome.new_buffer, outcome.new_buffer_size);
    result.new_buffer = wire::FromProto(message);
  }
  return result;
}

}  // namespace peercopy
