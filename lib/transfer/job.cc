#include "lib/transfer/job.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "lib/base/status.h"

namespace peercopy {
namespace {

// The driver sends such an upload with its commands, and not by a copy engine,
// so it waits for a time slice.
bool IsShortUpload(Hop hop, uint64_t size) {
  return hop == Hop::kUpload && size < 32 * kKiB;
}

// Splits `count` copies into two lists: one packs them at `packed`, and the one
// that follows it unpacks them from `arrived`.
void SplitForPacking(Segment* table, uint64_t count, Address packed,
                     Address arrived) {
  uint64_t offset = 0;
  for (Segment& in : absl::MakeSpan(table, count)) {
    (&in)[count] = {std::exchange(in.destination, packed + offset),
                    arrived + offset, in.size};
    offset += in.size;
  }
}

Segment* TableAt(Address address) {
  return reinterpret_cast<Segment*>(address);
}

}  // namespace

Job::Job(Transfer transfer, Progress& progress, Workshop& workshop)
    : transfer_(std::move(transfer)),
      plan_(transfer_, workshop.limits),
      progress_(progress),
      workshop_(workshop) {
  const Region* destination = std::get_if<Region>(&transfer_.destination);
  stages_.push_back(MakeStage(plan_.first_hop(), destination));
  if (plan_.second_hop() == Hop::kNone) return;
  stages_.push_back(MakeStage(plan_.second_hop(), destination));
  for (const Region& another : transfer_.also_to) {
    stages_.push_back(MakeStage(plan_.second_hop(), &another));
  }
}

// The shared context if either end is in it: lent memory is open only there.
const Lanes& Job::LocalLanes() const {
  const Region* source = std::get_if<Region>(&transfer_.source);
  return source != nullptr && !source->lanes->dedicated
             ? *source->lanes
             : *std::get<Region>(transfer_.destination).lanes;
}

// Each hop runs in the context of the end that it touches.
Job::Stage Job::MakeStage(Hop hop, const Region* destination) const {
  const Region* source = std::get_if<Region>(&transfer_.source);
  switch (hop) {
    case Hop::kLocal:
      return {hop, destination, LocalLanes().local.get()};
    case Hop::kPeer:
      return {hop, destination, source->lanes->peer.get()};
    case Hop::kDownload:
      return {hop, destination, source->lanes->download.get()};
    case Hop::kUpload:
      return {hop, destination, destination->lanes->upload.get()};
    case Hop::kCompute:
      return {hop, destination, destination->lanes->compute.get()};
    default:
      return {hop, destination};
  }
}

absl::StatusOr<bool> Job::Collect() {
  bool moved = false;
  for (Stage& stage : stages_) {
    ASSIGN_OR_RETURN(const bool landed, Collect(stage));
    moved |= landed;
  }
  if (moved) Retire();
  return moved;
}

absl::StatusOr<bool> Job::Issue() {
  bool moved = false;
  for (Stage& stage : absl::MakeSpan(stages_).subspan(1)) {
    if (stage.started == first().landed || !HasRoom(stage)) continue;
    RETURN_IF_ERROR(Start(stage, Unloading(stage)));
    moved = true;
  }
  if (!CanStartChunk()) return moved;
  RETURN_IF_ERROR(StartChunk());
  return true;
}

bool Job::HasRoom(const Stage& stage) const {
  if (stage.lane != nullptr) return stage.lane->HasRoom(small());
  return !plan_.serial() || stage.started == stage.landed;
}

bool Job::CanStartChunk() const {
  return WantsMore() &&
         first().started - retired_ < (staged() ? kStagedWindow : kWindow) &&
         !(takes_slots() && workshop_.slots.exhausted()) &&
         !(plan_.is_batch() && workshop_.tables.exhausted()) &&
         HasRoom(first());
}

absl::Status Job::StartChunk() {
  InFlight& next = At(first().started);
  if (plan_.is_batch()) {
    next.table = workshop_.tables.Take();
    const uint64_t capacity =
        workshop_.tables.slot_bytes() / sizeof(Segment) / stages_.size();
    next.chunk = plan_.Next({TableAt(next.table), capacity});
  } else {
    next.chunk = plan_.Next();
  }
  const Chunk& chunk = next.chunk;
  Move move{{chunk.destination, chunk.source, chunk.size},
            {TableAt(next.table), chunk.segments}};
  if (staged()) {
    move.only.destination = next.slot =
        takes_slots()
            ? workshop_.slots.Take()
            : Locate(transfer_.through->storage, chunk.offset).address;
  }
  if (staged() && chunk.segments > 0) {
    move.only.source = std::get<Region>(transfer_.source).lanes->packed;
    SplitForPacking(TableAt(next.table), chunk.segments, move.only.source,
                    first().destination->lanes->arrived);
  }
  return Start(stages_.front(), move);
}

Job::Move Job::Unloading(const Stage& stage) {
  const InFlight& next = At(stage.started);
  const Chunk& chunk = next.chunk;
  const Region* const own = stage.destination;
  if (chunk.segments > 0) {
    return {{own->lanes->arrived, next.slot, chunk.size},
            {TableAt(next.table) + chunk.segments, chunk.segments}};
  }
  return {{own == first().destination
               ? chunk.destination
               : Locate(own->storage, own->offset + chunk.offset).address,
           next.slot, chunk.size}};
}

absl::StatusOr<bool> Job::Collect(Stage& stage) {
  const uint64_t before = stage.landed;
  for (; stage.landed < stage.started; ++stage.landed) {
    bool landed = !At(stage.landed).on_cpu;
    if (stage.lane != nullptr) {
      ASSIGN_OR_RETURN(
          landed, stage.lane->Landed(stage.tickets[stage.landed % kWindow]));
    }
    if (!landed) break;
  }
  return stage.landed != before;
}

void Job::Retire() {
  for (const uint64_t landed =
           std::ranges::min_element(stages_, {}, &Stage::landed)->landed;
       retired_ < landed; ++retired_) {
    const InFlight& oldest = At(retired_);
    if (takes_slots()) workshop_.slots.Return(oldest.slot);
    if (plan_.is_batch()) workshop_.tables.Return(oldest.table);
    progress_.bytes_done += oldest.chunk.size;
  }
}

absl::Status Job::Start(Stage& stage, const Move& move) {
  // Less than this is done sooner than a thread wakes, and a small transfer
  // should not queue behind bulk for one.
  constexpr uint64_t kInlineBytes = 64 * kKiB;
  const uint64_t index = stage.started++;
  InFlight& next = At(index);
  const uint64_t size = move.only.size;
  if (stage.lane != nullptr) {
    const bool sliced =
        stage.hop == Hop::kLocal ||
        (IsShortUpload(stage.hop, size) && !stage.lane->device_busy());
    ASSIGN_OR_RETURN(
        stage.tickets[index % kWindow],
        stage.lane->Issue({size, small(), sliced}, [&](Stream& stream) {
          return Queue(stream, stage, move);
        }));
  } else if (size <= kInlineBytes || small()) {
    RunOnCpu(next.chunk.offset, move);
  } else {
    next.on_cpu = true;
    workshop_.cpu.Post([this, &next, move] {
      RunOnCpu(next.chunk.offset, move);
      next.on_cpu = false;
    });
  }
  return absl::OkStatus();
}

absl::Status Job::Queue(Stream& stream, const Stage& stage,
                        const Move& move) const {
  const auto [destination, source, size] = move.only;
  if (!move.table.empty()) {
    // Gathers that cross the link in both directions take turns; engines do
    // not.
    if (staged() && stage.hop == Hop::kUpload) {
      RETURN_IF_ERROR(stream.Copy(destination, source, size));
    }
    RETURN_IF_ERROR(stream.Gather(move.table, size));
    return staged() && stage.hop == Hop::kDownload
               ? stream.Copy(destination, source, size)
               : absl::OkStatus();
  }
  if (const auto* fill = std::get_if<FillValue>(&transfer_.source)) {
    return stream.Fill(destination, fill->value, size);
  }
  if (const auto* product = std::get_if<ProductPtr>(&transfer_.source)) {
    return stream.Multiply((*product)->gemm.Tile(source, (*product)->edge));
  }
  if (plan_.bounces()) {
    const Address scratch = LocalLanes().bounce;
    RETURN_IF_ERROR(stream.Copy(scratch, source, size));
    return stream.Copy(destination, scratch, size);
  }
  // Up to here, a gather is known to have landed sooner than a copy is.
  constexpr uint64_t kGatherBytes = 256 * kKiB;
  if (stage.hop == Hop::kLocal && size <= kGatherBytes) {
    return stream.Gather({move.only}, size);
  }
  if (IsShortUpload(stage.hop, size)) {
    if (stage.lane->device_busy()) {
      return stream.UploadByEngine(destination, source, size);
    }
    // A gather lands a little later than a copy, but takes half as long to
    // start.
    if (stage.lane->has_small_work()) return stream.Gather({move.only}, size);
  }
  return stream.Copy(destination, source, size);
}

void Job::RunOnCpu(uint64_t offset, const Move& move) const {
  char* const to = HostPointer(move.only.destination);
  const char* const from = HostPointer(move.only.source);
  const uint64_t size = move.only.size;
  if (!move.table.empty()) {
    GatherOnHost(move.table);
  } else if (const auto* consumer =
                 std::get_if<Consumer>(&transfer_.destination)) {
    consumer->consume(offset, {from, size});
  } else if (const auto* producer = std::get_if<Producer>(&transfer_.source)) {
    producer->produce(offset, {to, size});
  } else if (const auto* fill = std::get_if<FillValue>(&transfer_.source)) {
    std::memset(to, fill->value, size);
  } else {
    std::memmove(to, from, size);
  }
}

bool Job::cpu_busy() const {
  return std::ranges::any_of(
      in_flight_, [](const InFlight& entry) { return entry.on_cpu.load(); });
}

void Job::Abandon() {
  if (auto* producer = std::get_if<Producer>(&transfer_.source)) *producer = {};
  if (auto* consumer = std::get_if<Consumer>(&transfer_.destination)) {
    *consumer = {};
  }
}

}  // namespace peercopy
