#include "tests/sim/simulation.h"

#include <algorithm>
#include <deque>
#include <map>
#include <random>
#include <set>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/types/span.h"
#include "lib/base/mutex.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"

namespace peercopy::test {

struct SimState {
  static constexpr int kHost = -1;

  struct Allocation {
    uint64_t size = 0;
    int owner = kHost;
    bool pinned = true;
    std::set<int> granted;
    // Queued work that touches it.
    int users = 0;
  };
  using AllocationPtr = std::shared_ptr<Allocation>;

  absl::Status Violation(std::string text)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    return MakeError(Reason::kDeviceFailed,
                     violations.emplace_back(std::move(text)));
  }

  absl::StatusOr<AllocationPtr> Reach(int device, Address address,
                                      uint64_t size)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    auto found = allocations.upper_bound(address);
    if (found != allocations.begin()) --found;
    if (found == allocations.end() || address < found->first ||
        address + size > found->first + found->second->size) {
      return Violation("work reaches outside one allocation");
    }
    const Allocation& allocation = *found->second;
    if (!allocation.pinned) {
      return Violation("work reaches memory that is not pinned");
    }
    if (allocation.owner != kHost && allocation.owner != device &&
        !allocation.granted.contains(device)) {
      return Violation(absl::StrCat(
          "device ", device, " has no access to device ", allocation.owner));
    }
    return found->second;
  }

  bool Chance(double rate) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    return std::bernoulli_distribution(rate)(random);
  }

  const Platform inner;
  const SimOptions options;
  mutable Mutex mutex;
  std::mt19937_64 random ABSL_GUARDED_BY(mutex){options.seed};
  std::map<Address, AllocationPtr> allocations ABSL_GUARDED_BY(mutex);
  std::map<int, std::set<int>> peers ABSL_GUARDED_BY(mutex);
  std::vector<std::string> violations ABSL_GUARDED_BY(mutex);
  bool paused ABSL_GUARDED_BY(mutex) = false;
  bool fatal ABSL_GUARDED_BY(mutex) = false;
  double allocation_refusals ABSL_GUARDED_BY(mutex) = 0;
  double grant_refusals ABSL_GUARDED_BY(mutex) = 0;
  uint64_t peer_copies ABSL_GUARDED_BY(mutex) = 0;
  uint64_t launches ABSL_GUARDED_BY(mutex) = 0;
  uint64_t downloaded_bytes ABSL_GUARDED_BY(mutex) = 0;
  int slice_polls ABSL_GUARDED_BY(mutex) = 0;
  int downloads ABSL_GUARDED_BY(mutex) = 0;
  int uploads ABSL_GUARDED_BY(mutex) = 0;
  bool overlapped ABSL_GUARDED_BY(mutex) = false;
};

namespace {

constexpr int kHost = SimState::kHost;

class SimMemory final : public Memory {
 public:
  SimMemory(SimState& state, std::unique_ptr<Memory> inner, uint64_t size,
            int owner, bool pinned = true)
      : state_(state),
        inner_(std::move(inner)),
        allocation_(
            std::make_shared<SimState::Allocation>(size, owner, pinned)) {
    MutexLock lock(state_.mutex);
    state_.allocations[address()] = allocation_;
  }

  ~SimMemory() override {
    MutexLock lock(state_.mutex);
    // After a fatal error, the work ends with its process.
    if (allocation_->users > 0 && !state_.fatal) {
      state_.Violation("memory was released in use").IgnoreError();
    }
    state_.allocations.erase(address());
  }

  Address address() const override { return inner_->address(); }
  bool zeroed() const override { return false; }
  int fd() const override { return inner_->fd(); }

  absl::Status Pin() override {
    RETURN_IF_ERROR(inner_->Pin());
    MutexLock lock(state_.mutex);
    if (state_.Chance(state_.allocation_refusals)) {
      return Error(Reason::kOutOfHostMemory, "refused");
    }
    allocation_->pinned = true;
    return absl::OkStatus();
  }

  absl::Status GrantAccess(const Device& peer) override {
    MutexLock lock(state_.mutex);
    const int from = peer.traits().ordinal;
    std::set<int>& peers = state_.peers[allocation_->owner];
    if (state_.options.link(from, allocation_->owner) == SimLink::kAbsent ||
        (!peers.contains(from) &&
         std::ssize(peers) >= state_.options.max_peers) ||
        state_.Chance(state_.grant_refusals)) {
      return Error(Reason::kDeviceFailed, "too many peers");
    }
    peers.insert(from);
    allocation_->granted.insert(from);
    return absl::OkStatus();
  }

 private:
  SimState& state_;
  const std::unique_ptr<Memory> inner_;
  const SimState::AllocationPtr allocation_;
};

class SimStream final : public Stream {
 public:
  SimStream(SimState& state, int device, std::unique_ptr<Stream> inner)
      : state_(state), device_(device), inner_(std::move(inner)) {}

  ~SimStream() override {
    inner_.reset();
    MutexLock lock(state_.mutex);
    for (const Work& work : queue_) Count(work, -1);
  }

  absl::Status Copy(Address destination, Address source,
                    uint64_t size) override {
    MutexLock lock(state_.mutex);
    return EnqueueCopy(
        {destination, source, size}, [](Stream& stream, Segment copy) {
          return stream.Copy(copy.destination, copy.source, copy.size);
        });
  }

  absl::Status Gather(absl::Span<const Segment> segments,
                      uint64_t bytes) override {
    MutexLock lock(state_.mutex);
    if (segments.size() == 1) {
      return EnqueueCopy(segments[0], [](Stream& stream, Segment only) {
        return stream.Gather({only}, only.size);
      });
    }
    for (const Segment& segment : segments) {
      ASSIGN_OR_RETURN(Work work, Describe(segment));
      RETURN_IF_ERROR(Enqueue(std::move(work)));
      queue_.back().delay = 0;
    }
    ++state_.launches;
    // The table is read only when the work starts.
    Work launch{.start = [=](Stream& stream) {
      return stream.Gather(segments, bytes);
    }};
    ASSIGN_OR_RETURN(launch.to,
                     state_.Reach(device_, AddressOf(segments.data()),
                                  segments.size() * sizeof(Segment)));
    return Enqueue(std::move(launch));
  }

  absl::Status Fill(Address destination, uint8_t value,
                    uint64_t size) override {
    MutexLock lock(state_.mutex);
    Work work{.start = [=](Stream& stream) {
      return stream.Fill(destination, value, size);
    }};
    ASSIGN_OR_RETURN(work.to, state_.Reach(device_, destination, size));
    return Enqueue(std::move(work));
  }

  absl::Status PrepareToMultiply() override {
    return inner_->PrepareToMultiply();
  }

  absl::Status Multiply(const Gemm& gemm) override {
    MutexLock lock(state_.mutex);
    const auto reach = [&](Address address, uint64_t rows, uint64_t columns,
                           uint64_t step, bool transposed)
                           ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex) {
                             if (transposed) std::swap(rows, columns);
                             return state_.Reach(device_, address,
                                                 ((columns - 1) * step + rows) *
                                                     gemm.element_bytes);
                           };
    Work work{.start = [=](Stream& stream) { return stream.Multiply(gemm); }};
    ASSIGN_OR_RETURN(work.to, reach(gemm.c, gemm.m, gemm.n, gemm.ldc, false));
    if (gemm.k > 0) {
      RETURN_IF_ERROR(
          reach(gemm.b, gemm.k, gemm.n, gemm.ldb, gemm.transpose_b).status());
      ASSIGN_OR_RETURN(
          work.from, reach(gemm.a, gemm.m, gemm.k, gemm.lda, gemm.transpose_a));
    }
    return Enqueue(std::move(work));
  }

  absl::Status Fence() override {
    MutexLock lock(state_.mutex);
    RETURN_IF_ERROR(Enqueue({.start = &Stream::Fence}));
    ++fences_;
    return absl::OkStatus();
  }

  absl::StatusOr<uint64_t> Poll() override {
    MutexLock lock(state_.mutex);
    RETURN_IF_ERROR(CheckAlive());
    for (; started_ < queue_.size() && !state_.paused; ++started_) {
      Work& next = queue_[started_];
      if (next.link == SimLink::kHangs || next.delay-- > 0) break;
      if (next.start) RETURN_IF_ERROR(next.start(*inner_));
    }
    ASSIGN_OR_RETURN(const uint64_t passed, inner_->Poll());
    for (; !queue_.empty() && queue_.front().fences_before < passed;
         --started_) {
      Count(queue_.front(), -1);
      queue_.pop_front();
    }
    return passed;
  }

 private:
  struct Work {
    std::function<absl::Status(Stream&)> start;
    SimState::AllocationPtr from;
    SimState::AllocationPtr to;
    SimLink link = SimLink::kWorks;
    int delay = 0;
    uint64_t fences_before = 0;
  };

  absl::Status EnqueueCopy(Segment copy,
                           absl::Status (*start)(Stream&, Segment))
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex) {
    ASSIGN_OR_RETURN(Work work, Describe(copy));
    // The subtlest fault: one byte never arrives.
    if (work.link == SimLink::kCorrupts) --copy.size;
    work.start = [=](Stream& stream) { return start(stream, copy); };
    ++state_.launches;
    return Enqueue(std::move(work));
  }

  absl::StatusOr<Work> Describe(const Segment& copy)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex) {
    if (copy.destination < copy.source + copy.size &&
        copy.source < copy.destination + copy.size) {
      return state_.Violation("a copy overlaps itself");
    }
    Work work;
    ASSIGN_OR_RETURN(work.to,
                     state_.Reach(device_, copy.destination, copy.size));
    ASSIGN_OR_RETURN(work.from, state_.Reach(device_, copy.source, copy.size));
    if (work.to->owner == kHost) state_.downloaded_bytes += copy.size;
    if (work.to->owner != kHost && work.to->owner != device_) {
      work.link = state_.options.link(device_, work.to->owner);
      ++state_.peer_copies;
    }
    return work;
  }

  absl::Status CheckAlive() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex) {
    return state_.fatal ? Error(Reason::kDeviceFailed, "an illegal address")
                        : absl::OkStatus();
  }

  absl::Status Enqueue(Work work) ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex) {
    RETURN_IF_ERROR(CheckAlive());
    work.delay = state_.random() % (state_.options.max_delay + 1);
    const bool within_device = work.to && work.to->owner == device_ &&
                               (!work.from || work.from->owner == device_);
    if (within_device) work.delay += state_.slice_polls;
    work.fences_before = fences_;
    Count(queue_.emplace_back(std::move(work)), 1);
    state_.overlapped |= state_.downloads > 0 && state_.uploads > 0;
    return absl::OkStatus();
  }

  void Count(const Work& work, int change)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex) {
    if (work.to) work.to->users += change;
    if (!work.from) return;
    work.from->users += change;
    if (work.from->owner == kHost) state_.uploads += change;
    if (work.to->owner == kHost) state_.downloads += change;
  }

  SimState& state_;
  const int device_;
  std::unique_ptr<Stream> inner_;
  std::deque<Work> queue_;
  size_t started_ = 0;
  uint64_t fences_ = 0;
};

class SimContext final : public Context {
 public:
  SimContext(SimState& state, int device, std::shared_ptr<Context> inner)
      : state_(state), device_(device), inner_(std::move(inner)) {}

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override {
    ASSIGN_OR_RETURN(std::unique_ptr<Stream> stream, inner_->CreateStream());
    return std::make_unique<SimStream>(state_, device_, std::move(stream));
  }

 private:
  SimState& state_;
  const int device_;
  const std::shared_ptr<Context> inner_;
};

class SimDevice final : public Device {
 public:
  SimDevice(SimState& state, int ordinal)
      : state_(state),
        inner_(*state.inner.devices.front()),
        traits_(inner_.traits()),
        context_(inner_.OpenContext(/*dedicated=*/true).value()) {
    traits_.ordinal = ordinal;
    traits_.info.kernel = absl::StrCat("sim", ordinal);
    traits_.info.uuid = absl::StrFormat("SIM-%08x", ordinal);
    traits_.uses_host_memory = false;
    traits_.tile_edge = 16;
    if (state.options.memory_bytes != 0) {
      traits_.info.memory_bytes = state.options.memory_bytes;
    }
    if (state.options.chunk_bytes != 0) {
      traits_.local_chunk = traits_.peer_chunk = state.options.chunk_bytes;
    }
  }

  const DeviceTraits& traits() const override { return traits_; }

  absl::StatusOr<std::unique_ptr<Memory>> Allocate(Location location,
                                                   uint64_t size) override {
    const bool on_host = location == Location::kHost;
    {
      MutexLock lock(state_.mutex);
      if (state_.Chance(state_.allocation_refusals)) {
        return Error(
            on_host ? Reason::kOutOfHostMemory : Reason::kOutOfDeviceMemory,
            "refused");
      }
    }
    ASSIGN_OR_RETURN(std::unique_ptr<Memory> memory,
                     inner_.Allocate(location, size));
    RETURN_IF_ERROR(Dirty(memory->address(), size));
    return std::make_unique<SimMemory>(state_, std::move(memory), size,
                                       on_host ? kHost : traits_.ordinal);
  }

  absl::StatusOr<std::unique_ptr<Memory>> Adopt(Location location, UniqueFd fd,
                                                uint64_t size) override {
    const bool on_host = location == Location::kHost;
    ASSIGN_OR_RETURN(std::unique_ptr<Memory> memory,
                     inner_.Adopt(location, std::move(fd), size));
    return std::make_unique<SimMemory>(state_, std::move(memory), size,
                                       on_host ? kHost : traits_.ordinal,
                                       !on_host);
  }

  absl::StatusOr<std::unique_ptr<Context>> OpenContext(
      bool dedicated) override {
    std::shared_ptr<Context> context = context_;
    if (dedicated) {
      ASSIGN_OR_RETURN(context, inner_.OpenContext(dedicated));
    }
    return std::make_unique<SimContext>(state_, traits_.ordinal,
                                        std::move(context));
  }

  absl::StatusOr<std::unique_ptr<Memory>> Borrow(
      const ForeignMemory& /*memory*/) override {
    return Error(Reason::kCannotShare, "simulated devices take no loans");
  }

  bool CanAccess(const Device& peer) const override {
    return state_.options.link(traits_.ordinal, peer.traits().ordinal) !=
           SimLink::kAbsent;
  }

 private:
  absl::Status Dirty(Address address, uint64_t size) const {
    ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream,
                     context_->CreateStream());
    RETURN_IF_ERROR(stream->Fill(address, 0xa5, size));
    RETURN_IF_ERROR(stream->Fence());
    for (uint64_t passed = 0; passed == 0; std::this_thread::yield()) {
      ASSIGN_OR_RETURN(passed, stream->Poll());
    }
    return absl::OkStatus();
  }

  SimState& state_;
  Device& inner_;
  DeviceTraits traits_;
  const std::shared_ptr<Context> context_;
};

}  // namespace

Simulation::Simulation(Platform inner, SimOptions options)
    : state_(new SimState{std::move(inner), std::move(options)}) {}
Simulation::~Simulation() = default;

Platform Simulation::MakePlatform() {
  {
    MutexLock lock(state_->mutex);
    state_->fatal = state_->paused = false;
    state_->allocation_refusals = state_->grant_refusals = state_->slice_polls =
        0;
    state_->peers.clear();
  }
  Platform platform{.name = "simulation",
                    .detail = "around " + state_->inner.name};
  for (int ordinal = 0; ordinal < state_->options.devices; ++ordinal) {
    platform.devices.push_back(std::make_unique<SimDevice>(*state_, ordinal));
  }
  return platform;
}

void Simulation::Pause(bool paused) {
  MutexLock lock(state_->mutex);
  state_->paused = paused;
}

void Simulation::InjectFatalError() {
  MutexLock lock(state_->mutex);
  state_->fatal = true;
}

void Simulation::SetRefusalRates(double allocation, double grant) {
  MutexLock lock(state_->mutex);
  state_->allocation_refusals = allocation;
  state_->grant_refusals = grant;
}

std::vector<std::string> Simulation::violations() const {
  MutexLock lock(state_->mutex);
  return state_->violations;
}

uint64_t Simulation::allocated_bytes() const {
  MutexLock lock(state_->mutex);
  uint64_t bytes = 0;
  for (const auto& [address, allocation] : state_->allocations) {
    bytes += allocation->size;
  }
  return bytes;
}

uint64_t Simulation::peer_copies() const {
  MutexLock lock(state_->mutex);
  return state_->peer_copies;
}

void Simulation::SetBusy(int polls) {
  MutexLock lock(state_->mutex);
  state_->slice_polls = polls;
}

uint64_t Simulation::launches() const {
  MutexLock lock(state_->mutex);
  return state_->launches;
}

uint64_t Simulation::downloaded_bytes() const {
  MutexLock lock(state_->mutex);
  return state_->downloaded_bytes;
}

bool Simulation::overlapped() const {
  MutexLock lock(state_->mutex);
  return state_->overlapped;
}

}  // namespace peercopy::test
