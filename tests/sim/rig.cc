#include "tests/sim/rig.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>
#include <vector>

#include "absl/memory/memory.h"
#include "absl/types/span.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/device/cuda/cuda_platform.h"
#include "lib/device/host/host_platform.h"

namespace peercopy::test {

class SteppedClock final : public Clock {
 public:
  // Time passes as it is looked at, so that deadlines come.
  Instant Now() override { return now += std::chrono::milliseconds(1); }

  Instant now;
};

class SteppedExecutor final : public Executor {
 public:
  void Post(Task task) override { tasks_.push_back(std::move(task)); }
  void Stop() override {
    while (!tasks_.empty()) RunOne(0);
  }

  void RunOne(uint64_t choice) {
    if (tasks_.empty()) return;
    std::swap(tasks_[choice % tasks_.size()], tasks_.back());
    Task task = std::move(tasks_.back());
    tasks_.pop_back();
    task();
  }

 private:
  std::vector<Task> tasks_;
};

namespace {

absl::StatusOr<Platform> OpenBackend(const RigOptions& options) {
  if (options.backend == Backend::kHost) {
    return OpenHostPlatform({.memory_bytes = options.fabric.host_budget,
                             .threads = !options.stepped});
  }
  ASSIGN_OR_RETURN(const cuda::Driver driver,
                   cuda::Driver::Load(options.backend == Backend::kCuda
                                          ? cuda::kDriverLibrary
                                          : "tests/sim/libfake_cuda.so"));
  return cuda::OpenPlatform(driver, {});
}

}  // namespace

std::string RandomBytes(uint64_t size, uint64_t seed) {
  std::string bytes(RoundUp(size, sizeof(uint64_t)), '\0');
  std::mt19937_64 random(seed);
  for (uint64_t at = 0; at < size; at += sizeof(uint64_t)) {
    const uint64_t word = random();
    std::memcpy(&bytes[at], &word, sizeof word);
  }
  bytes.resize(size);
  return bytes;
}

absl::StatusOr<std::unique_ptr<Rig>> Rig::Create(const RigOptions& options) {
  auto rig = absl::WrapUnique(new Rig(options));
  if (options.sim) {
    ASSIGN_OR_RETURN(Platform inner, OpenBackend(options));
    rig->random_.seed(options.sim->seed);
    rig->sim_ = std::make_unique<Simulation>(std::move(inner), *options.sim);
  }
  RETURN_IF_ERROR(rig->StartWorker());
  return rig;
}

absl::Status Rig::StartWorker() {
  ASSIGN_OR_RETURN(Platform platform,
                   sim_ ? sim_->MakePlatform() : OpenBackend(options_));
  Runtime runtime = Runtime::Threaded();
  if (options_.stepped) {
    runtime.clock.reset(clock_ = new SteppedClock);
    executors_.clear();
    for (auto* executor : {&runtime.slow, &runtime.brief, &runtime.cpu}) {
      executor->reset(executors_.emplace_back(new SteppedExecutor));
    }
    runtime.loop_threads = false;
  }
  ASSIGN_OR_RETURN(fabric_, Fabric::Create(std::move(platform), options_.fabric,
                                           std::move(runtime), keeper_));
  std::map<std::string, Quota> quotas = options_.tenants;
  quotas.try_emplace(std::string(kOperator));
  for (const auto& [name, quota] : quotas) {
    ASSIGN_OR_RETURN(auto engine,
                     Engine::Create(fabric_->OpenAccount(name, quota), 0));
    engines_[name] = std::move(engine);
  }
  ActAs(std::string(kOperator));
  return absl::OkStatus();
}

void Rig::EndWorker() {
  if (sim_ != nullptr) sim_->Pause(false);
  for (const auto& [name, engine] : engines_) {
    engine->Refuse(Error(Reason::kRecovering, "the worker is leaving"));
    engine_ = engine.get();
    while (engine->pending_operations() > 0) Step();
  }
  engine_ = nullptr;
  engines_.clear();
  fabric_.reset();
}

absl::Status Rig::ReplaceWorker() {
  EndWorker();
  return StartWorker();
}

std::unique_ptr<Rig> Rig::Stepped(SimOptions sim, RigOptions options) {
  options.sim = std::move(sim);
  options.stepped = true;
  return Create(options).value();
}

Rig::~Rig() {
  EndWorker();
  if (sim_ == nullptr) return;
  EXPECT_THAT(sim_->violations(), testing::IsEmpty());
  EXPECT_EQ(sim_->allocated_bytes(), 0U);
}

uint64_t Rig::UsedBytes() {
  Fabric& fabric = engine_->fabric();
  fabric.FinishFreeing();
  uint64_t bytes = fabric.host_budget().used();
  for (const DeviceInfo& device : fabric.Topology().devices) {
    bytes += device.allocated_bytes;
  }
  return bytes;
}

void Rig::Step(int count) {
  for (; count > 0; --count) {
    if (clock_ == nullptr) {
      std::this_thread::yield();
      continue;
    }
    const int actor = random_() % (device_count() + executors_.size());
    if (actor < device_count()) {
      engine_->fabric().Poll(actor);
    } else {
      executors_[actor - device_count()]->RunOne(random_());
    }
  }
}

void Rig::AdvanceClock(Duration duration) { clock_->now += duration; }

Pending<uint64_t> Rig::StartWrite(BufferRef buffer, uint64_t offset,
                                  std::string bytes) {
  const uint64_t size = bytes.size();
  return Start<uint64_t>(verbs::Write, std::move(buffer), offset, size,
                         Producer{[bytes = std::move(bytes)](
                                      uint64_t from, absl::Span<char> into) {
                           bytes.copy(into.data(), into.size(), from);
                         }});
}

Pending<std::string> Rig::StartRead(BufferRef buffer, Range range, Id lease) {
  return Start<std::string>([&](Done<std::string> done) {
    auto bytes = std::make_shared<std::string>();
    const auto make_consumer = [bytes](uint64_t size) {
      bytes->resize(size);
      return Consumer{[bytes](uint64_t offset, absl::Span<const char> part) {
        std::ranges::copy(part, bytes->data() + offset);
      }};
    };
    return verbs::Read({std::move(buffer), lease, range, make_consumer},
                       [bytes, done = std::move(done)](
                           const absl::StatusOr<uint64_t>& size) mutable {
                         if (!size.ok()) return done(size.status());
                         done(std::move(*bytes));
                       });
  });
}

BufferInfo Rig::Put(NewBuffer buffer, std::string_view bytes) {
  BufferInfo made = Allocate(std::move(buffer), bytes.size()).value();
  EXPECT_OK(Await(StartWrite(made, 0, std::string(bytes))));
  return made;
}

}  // namespace peercopy::test

// A status counts its references inside the prebuilt library, where
// ThreadSanitizer cannot see them order its last reader before its freeing.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" const char* __tsan_default_suppressions() {
  return "race:libabsl_status.so\nrace:absl::*::Status::Unref\n";
}
