#include "lib/catalog/records.h"

#include "lib/base/byte_range.h"
#include "lib/base/layout.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "peercopy/errors.h"

namespace peercopy {

uint64_t FootprintOf(const TensorSet& set) {
  // Each is in the journal too, up to twice over.
  constexpr uint64_t kCopies = 3;
  uint64_t bytes = 0;
  for (const TensorInfo& tensor : set.tensors) {
    bytes += sizeof tensor + tensor.name.size() +
             2 * sizeof(uint64_t) * tensor.layout.shape.size();
  }
  for (const auto& label : set.labels) {
    bytes += sizeof label + label.first.size() + label.second.size();
  }
  return kCopies * bytes;
}

std::shared_ptr<const TensorSet> Charged(TensorSet set, Budget::Charge charge) {
  const auto both = std::make_shared<std::pair<TensorSet, Budget::Charge>>(
      std::move(set), std::move(charge));
  return {both, &both->first};
}

std::string BufferRecord::label() const { return BufferLabel(name, id); }

MirrorState BufferRecord::state() const {
  if ((location == Location::kDevice ? storage : twin).empty()) {
    return MirrorState::kDeviceUnallocated;
  }
  if (in_sync) return MirrorState::kInSync;
  return location == Location::kDevice ? MirrorState::kDeviceNewer
                                       : MirrorState::kHostNewer;
}

absl::StatusOr<std::shared_ptr<const TensorSet>> BufferRecord::Set() const {
  if (meaning.set != nullptr) return meaning.set;
  return Error(Reason::kInvalidRequest, "%s is not a set of tensors", label());
}

absl::Status CheckFits(const BufferRecord& buffer, const BufferRecord& owner) {
  if (buffer.base == 0) return absl::OkStatus();
  if (!Fits(buffer.offset, buffer.size, owner.size)) {
    return Error(
        Reason::kOutOfRange,
        "the view's %d bytes at offset %d run past the end of %s, at %d bytes",
        buffer.size, buffer.offset, owner.label(), owner.size);
  }
  return buffer.meaning.layout
             ? CheckAligned(buffer.meaning.layout->type, buffer.offset)
             : absl::OkStatus();
}

}  // namespace peercopy
