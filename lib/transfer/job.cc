#include "lib/transfer/job.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "lib/base/status.h"
#include "lib/base/units.h"

namespace peercopy {

Job::Job(Transfer transfer, const ChunkLimits& limits, Progress& progress,
         StagingPool& pool, Executor& cpu)
    : transfer_(std::move(transfer)),
      plan_(transfer_, limits),
      progress_(progress),
      pool_(pool),
      cpu_(cpu),
      first_(MakeStage(plan_.first_hop())),
      second_(MakeStage(plan_.second_hop())) {}

// The shared context if either end is in it: lent memory is open only there.
const Lanes& Job::LocalLanes() const {
  const Region* source = std::get_if<Region>(&transfer_.source);
  return source != nullptr && !source->lanes->dedicated
             ? *source->lanes
             : *std::get<Region>(transfer_.destination).lanes;
}

// Each hop runs in the context of the end that it touches.
Job::Stage Job::MakeStage(Hop hop) const {
  const Region* source = std::get_if<Region>(&transfer_.source);
  const Region* destination = std::get_if<Region>(&transfer_.destination);
  switch (hop) {
    case Hop::kLocal:
      return {hop, LocalLanes().local.get()};
    case Hop::kPeer:
      return {hop, source->lanes->peer.get()};
    case Hop::kDownload:
      return {hop, source->lanes->download.get()};
    case Hop::kUpload:
      return {hop, destination->lanes->upload.get()};
    default:
      return {hop};
  }
}

absl::StatusOr<bool> Job::Advance() {
  const auto steps = [this] {
    return first_.started + first_.landed + second_.started + second_.landed;
  };
  const uint64_t steps_before = steps();
  RETURN_IF_ERROR(Collect(first_));
  RETURN_IF_ERROR(Collect(second_));

  if (staged() && second_.started < first_.landed && HasRoom(second_)) {
    const InFlight& next = At(second_.started);
    RETURN_IF_ERROR(Start(second_, next.chunk.destination, next.slot));
  }
  const uint64_t in_flight = first_.started - retired();
  const bool window_open = staged()
                               ? in_flight < kStagedWindow && !pool_.exhausted()
                               : in_flight < kWindow;
  if (WantsMore() && window_open && HasRoom(first_)) {
    InFlight& next = At(first_.started);
    next.chunk = plan_.Next();
    if (staged()) next.slot = pool_.Take();
    RETURN_IF_ERROR(Start(first_, staged() ? next.slot : next.chunk.destination,
                          next.chunk.source));
  }
  return steps() != steps_before;
}

bool Job::HasRoom(const Stage& stage) const {
  if (stage.lane != nullptr) return stage.lane->HasRoom();
  return !plan_.serial() || stage.started == stage.landed;
}

absl::Status Job::Collect(Stage& stage) {
  const bool last = &stage == &second_ || !staged();
  for (; stage.landed < stage.started; ++stage.landed) {
    const InFlight& oldest = At(stage.landed);
    bool landed = !oldest.on_cpu;
    if (stage.lane != nullptr) {
      ASSIGN_OR_RETURN(landed, stage.lane->Landed(oldest.ticket));
    }
    if (!landed) break;
    if (last) {
      if (staged()) pool_.Return(oldest.slot);
      progress_.bytes_done += oldest.chunk.size;
    }
  }
  return absl::OkStatus();
}

absl::Status Job::Start(Stage& stage, Address destination, Address source) {
  // Less than this is done sooner than a thread wakes.
  constexpr uint64_t kInlineBytes = 64 * kKiB;
  InFlight& next = At(stage.started++);
  const uint64_t size = next.chunk.size;
  if (stage.lane != nullptr) {
    ASSIGN_OR_RETURN(next.ticket, stage.lane->Issue(size, [&](Stream& stream) {
      return Queue(stream, destination, source, size);
    }));
  } else if (size <= kInlineBytes) {
    RunOnCpu(next.chunk, destination, source);
  } else {
    next.on_cpu = true;
    cpu_.Post([this, &next, destination, source] {
      RunOnCpu(next.chunk, destination, source);
      next.on_cpu = false;
    });
  }
  return absl::OkStatus();
}

absl::Status Job::Queue(Stream& stream, Address destination, Address source,
                        uint64_t size) const {
  if (const auto* fill = std::get_if<FillValue>(&transfer_.source)) {
    return stream.Fill(destination, fill->value, size);
  }
  if (!plan_.bounces()) {
    // Up to here, a gather is known to have landed sooner than a copy is.
    constexpr uint64_t kGatherBytes = 256 * kKiB;
    return first_.hop == Hop::kLocal && size <= kGatherBytes
               ? stream.Gather({{destination, source, size}}, size)
               : stream.Copy(destination, source, size);
  }
  const Address scratch = LocalLanes().scratch->address();
  RETURN_IF_ERROR(stream.Copy(scratch, source, size));
  return stream.Copy(destination, scratch, size);
}

void Job::RunOnCpu(const Chunk& chunk, Address destination,
                   Address source) const {
  char* const to = HostPointer(destination);
  const char* const from = HostPointer(source);
  if (const auto* consumer = std::get_if<Consumer>(&transfer_.destination)) {
    consumer->consume(chunk.offset, {from, chunk.size});
  } else if (const auto* producer = std::get_if<Producer>(&transfer_.source)) {
    producer->produce(chunk.offset, {to, chunk.size});
  } else if (const auto* fill = std::get_if<FillValue>(&transfer_.source)) {
    std::memset(to, fill->value, chunk.size);
  } else {
    std::memmove(to, from, chunk.size);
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
