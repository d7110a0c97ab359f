// The engine's answers to those who watch it.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "lib/base/mutex.h"
#include "lib/ops/courier.h"
#include "lib/ops/engine.h"

namespace peercopy {
namespace {

// The first buffer that is written, or that is only read.
std::string FirstBuffer(const Catalog& catalog, const Accesses& accesses,
                        bool written) {
  for (const Access& access : accesses) {
    if (access.writes != written) continue;
    // Names and counters are claimed too.
    const absl::StatusOr<const BufferRecord*> buffer =
        catalog.FindBuffer(BufferRef(access.buffer));
    if (!buffer.ok()) continue;
    return (*buffer)->name.empty() ? absl::StrCat("@", access.buffer)
                                   : (*buffer)->name;
  }
  return "";
}

}  // namespace

Meter Engine::ReadMeter() const {
  MutexLock lock(mutex_);
  return meter_;
}

std::vector<RunningTransfer> Engine::ListTransfers(size_t most) const {
  std::vector<RunningTransfer> transfers;
  MutexLock lock(mutex_);
  for (const auto& [id, operation] : pending_) {
    if (transfers.size() == most) break;
    const Progress& progress = operation->progress_;
    const uint64_t done = progress.bytes_done;
    const uint64_t total = progress.bytes_total;
    if (operation->by_courier_) {
      const Shipment& shipment = *operation->work_.shipment;
      transfers.push_back(
          {id, shipment.source_label, shipment.destination_label, done, total});
      continue;
    }
    if (total == 0 || operation->caller_.is_courier ||
        operation->work_.unit != "bytes") {
      continue;
    }
    transfers.push_back(
        {id, FirstBuffer(catalog_, operation->accesses_, /*written=*/false),
         FirstBuffer(catalog_, operation->accesses_, /*written=*/true), done,
         total});
  }
  return transfers;
}

}  // namespace peercopy
