#include "lib/ops/write_watches.h"

#include <algorithm>

namespace peercopy {

void WriteWatches::Open(const LeaseRecord& lease, Id operation) {
  if (lease.watched == 0) return;
  Watch& watch = watches_[lease.watched][lease.id];
  watch.opened_by = operation;
  if (lease.overwritten) watch.written[ByteRange::kMax] = 0;
}

void WriteWatches::Close(const LeaseRecord& lease) {
  const auto found = watches_.find(lease.watched);
  if (found == watches_.end()) return;
  found->second.erase(lease.id);
  if (found->second.empty()) watches_.erase(found);
}

void WriteWatches::NoteWrite(Id buffer, ByteRange range, Id operation) {
  const auto found = watches_.find(buffer);
  if (found == watches_.end() || range.empty()) return;
  for (auto& [lease, watch] : found->second) {
    if (operation <= watch.opened_by) continue;
    if (watch.written.empty()) {
      LeaseRecord record = **catalog_.FindLease(lease);
      record.overwritten = true;
      catalog_.Commit(record);
    }
    const ByteRange absorbs =
        watch.written.size() < kMaxRanges ? range : ByteRange::All();
    ByteRange merged = range;
    auto next = watch.written.lower_bound(absorbs.begin);
    while (next != watch.written.end() && next->second <= absorbs.end) {
      merged = {std::min(merged.begin, next->second),
                std::max(merged.end, next->first)};
      next = watch.written.erase(next);
    }
    watch.written[merged.end] = merged.begin;
  }
}

bool WriteWatches::WasWritten(const LeaseRecord& lease, ByteRange range) const {
  const auto& written = watches_.at(lease.watched).at(lease.id).written;
  const auto next = written.upper_bound(range.begin);
  return next != written.end() && range.Overlaps({next->second, next->first});
}

}  // namespace peercopy
