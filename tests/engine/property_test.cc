// Random concurrent operations on random topologies, against plain byte arrays.
// PEERCOPY_SEED=N replays one seed; PEERCOPY_SEEDS=N runs that many.

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <map>
#include <numeric>
#include <random>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/sim/rig.h"

namespace peercopy::test {
namespace {

// A byte, or kUndefined where an interrupted operation may have written.
using Bytes = std::u16string;
constexpr char16_t kUndefined = 0x100;

Bytes Widen(std::string_view bytes) {
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  return {data, data + bytes.size()};
}

bool Matches(std::string_view actual, const Bytes& expected) {
  return std::ranges::equal(
      Widen(actual), expected,
      [](char16_t a, char16_t e) { return e == kUndefined || a == e; });
}

// Each round submits operations without waiting, cancels some, and then applies
// them to the model in the order accepted, as the engine must have.
class Scenario {
 public:
  Scenario(uint64_t seed, bool stepped) : random_(seed), stepped_(stepped) {
    const int devices = 1 + Below(4);
    std::vector<SimLink> links(16);
    // A hanging link takes real seconds unless time is simulated.
    for (SimLink& link : links) {
      link = Below(2) ? SimLink::kWorks
                      : static_cast<SimLink>(Below(stepped ? 4 : 3));
    }
    const uint64_t slot = Below(2) ? 4 * kKiB : 128 * kKiB;
    rig_ = Rig::Create(
               {.sim = SimOptions{.seed = seed,
                                  .devices = devices,
                                  .link =
                                      [links](int from, int to) {
                                        return links[from * 4 + to];
                                      },
                                  .max_peers = static_cast<int>(1 + Below(3)),
                                  .max_delay = static_cast<int>(Below(12)),
                                  .chunk_bytes = 1000 + Below(100'000)},
                .stepped = stepped,
                .fabric = {.host_budget = kGiB,
                           .staging_bytes = (2 + Below(6)) * slot,
                           .slot_bytes = slot,
                           .time_sliced = stepped,
                           .stall_limit = std::chrono::hours(1)}})
               .value();
  }

  // Gives a record of every outcome.
  std::string Run(int rounds) {
    rig_->Put({.name = "stage", .location = Location::kHost}, "");
    for (const char* name : {"a", "c"}) {
      rig_->Allocate({.name = name,
                      .mirrored = true,
                      .layout = Layout{ElementType::kFloat32, {kEdge, kEdge}}},
                     0)
          .value();
    }
    for (int round = 0; round < rounds && !testing::Test::HasFailure();
         ++round) {
      RunRound();
    }
    rig_->sim().SetRefusalRates(0, 0);
    for (const char* name : kFixtures) EXPECT_OK(rig_->Free(name));
    for (const auto& [id, bytes] : model_) {
      EXPECT_TRUE(Matches(rig_->Get(BufferRef(id)), bytes));
      EXPECT_OK(rig_->Free(BufferRef(id)));
    }
    EXPECT_EQ(rig_->engine().Inspect(std::mem_fn(&Catalog::buffer_count)), 0U);
    rig_->engine().fabric().FinishFreeing();
    Account& account = rig_->engine().account();
    EXPECT_EQ(account.host_budget().used(), 0U);
    for (const int device : account.devices()) {
      EXPECT_EQ(account.allocator(device).device_budget().used(), 0U);
    }
    EXPECT_THAT(rig_->keeper().List("block/").value(), testing::IsEmpty());
    return trace_;
  }

  uint64_t submitted() const { return submitted_; }

 private:
  // Buffers outside the model: a caller's staging buffer and two matrices.
  static constexpr const char* kFixtures[] = {"stage", "a", "c"};
  static constexpr uint64_t kEdge = 20;

  // A range that an operation touches.
  struct Use {
    Id buffer;
    Range range;
    bool written = false;
    // Whether it names a side, which only a mirror is sure to have.
    bool sided = false;
  };

  uint64_t Below(uint64_t limit) { return random_() % limit; }
  uint64_t AnySize() {
    return Below(Below(8) == 0 ? 1'200'000 : Below(2) ? 150'000 : 300);
  }
  Id AnyBuffer() {
    return std::next(model_.begin(), Below(model_.size()))->first;
  }
  // Now and then past the end.
  Range AnyRange(Id buffer) {
    const uint64_t size = model_[buffer].size();
    const uint64_t offset = Below(2) ? 0 : Below(size + 2);
    if (Below(4) == 0) return {offset};
    return {offset,
            Below(size - std::min(offset, size) + (Below(20) == 0 ? 1000 : 1))};
  }
  NewBuffer AnyPlace() {
    return {absl::StrCat("n", names_++), 0, rig_->kernel(Below(4)),
            Below(4) ? std::optional(AnySide()) : std::nullopt, Below(3) == 0};
  }
  Location AnySide() { return Below(3) ? Location::kDevice : Location::kHost; }
  // Gives the use a side now and then.
  BufferRef RefFor(Use& use) {
    use.sided |= Below(4) == 0;
    return use.sided ? BufferRef(use.buffer).On(AnySide())
                     : BufferRef(use.buffer);
  }
  Bytes Slice(Id buffer, const Range& range) {
    return model_[buffer].substr(range.offset,
                                 range.size.value_or(Bytes::npos));
  }
  void Store(Id buffer, uint64_t offset, const Bytes& bytes) {
    model_[buffer].replace(offset, bytes.size(), bytes);
  }

  void RunRound() {
    rig_->sim().SetRefusalRates(0.2, 0.1);
    rig_->sim().SetBusy(Below(6) == 0 ? 20 : 0);
    for (uint64_t count = 1 + Below(16); count > 0; --count) {
      SubmitOne();
      rig_->Step(Below(30));
      if (Below(8) == 0) {
        rig_->engine().Cancel(*operations_[Below(operations_.size())]);
      }
    }
    // The worker ends with a fatal error, with work that never finishes, or for
    // an upgrade.
    const uint64_t ending = Below(40);
    if (ending == 0) rig_->sim().InjectFatalError();
    if (ending == 1 && stepped_) Hang();
    for (const auto& replay : std::exchange(replays_, {})) replay();
    if (ending <= 2) {
      ASSERT_OK(rig_->ReplaceWorker());
    }
    for (const std::string& view : std::exchange(views_, {})) {
      rig_->Free(view).IgnoreError();
    }
    for (const Id id : std::exchange(replaced_, {})) model_.erase(id);
    operations_.clear();
    at_risk_.clear();
  }

  void Hang() {
    rig_->sim().Pause(true);
    while (rig_->engine().pending_operations() > 0) {
      rig_->AdvanceClock(std::chrono::minutes(1));
      rig_->Step(100);
    }
    rig_->sim().InjectFatalError();
  }

  // Later, checks the outcome against the model and, if it succeeded, applies
  // it.
  template <typename Result, typename Apply>
  void Expect(const Pending<Result>& pending, std::vector<Use> uses,
              const Apply& apply) {
    operations_.push_back(pending.operation);
    ++submitted_;
    replays_.push_back([=, this]() mutable {
      const absl::StatusOr<Result> result = rig_->Await(pending);
      const Reason reason = ReasonOf(result.status());
      absl::StrAppend(&trace_, ReasonName(reason),
                      pending.operation->progress().bytes_done.load(), " ");
      if (reason == Reason::kCancelled ||
          absl::IsResourceExhausted(result.status())) {
        return;
      }
      if (reason == Reason::kInvalidRequest &&
          std::ranges::any_of(uses, &Use::sided)) {
        return;
      }
      const Reason expected = ExpectedRefusal(uses);
      const bool raced = std::ranges::any_of(
          uses, [&](const Use& use) { return at_risk_.contains(use.buffer); });
      if (reason == Reason::kBufferNotFound && raced) return;
      if (reason == Reason::kDeviceFailed &&
          (expected != Reason::kNone || uses.empty() || !uses.back().written)) {
        return;
      }
      if (reason == Reason::kInterrupted || reason == Reason::kDeviceFailed) {
        const Use& use = uses.back();
        ASSERT_TRUE(use.written);
        return Store(use.buffer, use.range.offset,
                     Bytes(*use.range.size, kUndefined));
      }
      // A batch chooses its route before it reads its ranges.
      if (reason == Reason::kRouteUnavailable &&
          expected != Reason::kBufferNotFound) {
        return;
      }
      ASSERT_EQ(reason, expected) << result.status();
      if (result.ok()) apply(*result);
    });
  }

  // Also gives each range its size: a copy's destination takes its source's.
  Reason ExpectedRefusal(std::vector<Use>& uses) {
    for (Use& use : uses) {
      if (!model_.contains(use.buffer)) return Reason::kBufferNotFound;
      const uint64_t size = model_[use.buffer].size();
      use.range.size = uses.front().range.size.value_or(
          size - std::min(use.range.offset, size));
      if (use.range.offset + *use.range.size > size) return Reason::kOutOfRange;
    }
    return Reason::kNone;
  }

  void SubmitOne() {
    const uint64_t choice = Below(30);
    if (model_.size() < 2 || choice == 0) return SubmitAllocate();
    const Id id = AnyBuffer();
    if (choice < 4) return SubmitWrite(id);
    if (choice < 5) return SubmitFill(id);
    if (choice < 9) return SubmitRead(id);
    if (choice < 13) return SubmitCopy(id);
    if (choice < 15) return SubmitBatch(id);
    if (choice < 17) return SubmitClone(id);
    if (choice < 18) return SubmitResize(id);
    if (choice < 22) return SubmitMove(id);
    if (choice < 23) return SubmitSwap(id);
    if (choice < 24) return SubmitAssign(id);
    if (choice < 26) return SubmitThroughView(id);
    if (choice < 27) return SubmitRedescription(id);
    if (choice < 28) return SubmitMultiply();
    if (model_.size() < 5) return SubmitAllocate();
    SubmitRemoval(id);
  }

  void SubmitAllocate() {
    const uint64_t size = AnySize();
    Expect(rig_->Start<BufferInfo>(verbs::Allocate, AnyPlace(), size), {},
           [=, this](const BufferInfo& made) {
             model_[made.id] = Bytes(size, 0);
           });
  }

  void SubmitWrite(Id id) {
    const Range range = AnyRange(id);
    const std::string bytes = RandomBytes(range.size.value_or(1), random_());
    Use use{id, {range.offset, bytes.size()}, true};
    const BufferRef ref = RefFor(use);
    Expect(rig_->StartWrite(ref, range.offset, bytes), {use},
           [=, this](uint64_t) { Store(id, range.offset, Widen(bytes)); });
  }

  void SubmitFill(Id id) {
    const Range range = AnyRange(id);
    const uint8_t value = random_();
    Expect(rig_->Start<uint64_t>(verbs::Fill, BufferRef(id), range, value),
           {{id, range, true}}, [=, this](uint64_t) {
             Store(id, range.offset, Bytes(Slice(id, range).size(), value));
           });
  }

  void SubmitRead(Id id) {
    const Range range = AnyRange(id);
    Use use{id, range};
    const BufferRef ref = RefFor(use);
    Expect(rig_->StartRead(ref, range), {use},
           [=, this](const std::string& bytes) {
             EXPECT_TRUE(Matches(bytes, Slice(id, range)));
           });
  }

  RouteDemand AnyDemand() {
    return Below(2) ? RouteDemand::kAuto : static_cast<RouteDemand>(Below(3));
  }

  void SubmitCopy(Id from) {
    const Id to = Below(4) == 0 ? from : AnyBuffer();
    Range range = AnyRange(from);
    const Range room = AnyRange(to);
    if (range.size && room.size) range.size = std::min(*range.size, *room.size);
    Expect(rig_->StartCopy({BufferRef(from),
                            range.offset,
                            range.size,
                            BufferRef(to),
                            room.offset,
                            {},
                            AnyDemand(),
                            "",
                            0,
                            false,
                            false,
                            Below(4) == 0 ? "stage" : ""}),
           {{from, range}, {to, {room.offset}, true}},
           [=, this](const CopyResult&) {
             Store(to, room.offset, Slice(from, range));
           });
  }

  // Blocks in reverse order, which fill one range of another buffer.
  void SubmitBatch(Id from) {
    const Id to = AnyBuffer();
    const uint64_t block = 1 + Below(Below(2) ? 40 : 5000);
    const uint64_t count = std::min(
        {model_[from].size() / block, model_[to].size() / block, Below(300)});
    if (from == to || count == 0) return SubmitCopy(from);
    const auto blocks = std::make_shared<std::vector<uint64_t>>(count);
    std::iota(blocks->rbegin(), blocks->rend(), 0);
    const Range range{0, count * block};
    Expect(rig_->StartBatch({{BatchPart::Blocks(BufferRef(from), BufferRef(to),
                                                {}, *blocks, block)},
                             AnyDemand()},
                            blocks),
           {{from, range}, {to, range, true}}, [=, this](const CopyResult&) {
             for (uint64_t i = 0; i < count; ++i) {
               Store(to, (*blocks)[i] * block, Slice(from, {i * block, block}));
             }
           });
  }

  void SubmitClone(Id from) {
    const Range range = AnyRange(from);
    Expect(rig_->StartCopy({BufferRef(from),
                            range.offset,
                            range.size,
                            {},
                            0,
                            AnyPlace(),
                            AnyDemand()}),
           {{from, range}}, [=, this](const CopyResult& result) {
             model_[result.new_buffer->id] = Slice(from, range);
           });
  }

  void SubmitResize(Id id) {
    const uint64_t size = AnySize();
    Expect(rig_->Start<BufferInfo>(verbs::Resize, BufferRef(id), size), {{id}},
           [=, this](const BufferInfo&) { model_[id].resize(size); });
  }

  // But for a discard, these leave the bytes as they are, wherever they put
  // them.
  void SubmitMove(Id id) {
    const BufferRef ref(id);
    const auto nothing = [](const auto&) {};
    switch (Below(4)) {
      case 0:
        return Expect(rig_->Start<BufferInfo>(verbs::Trim, ref), {{id}},
                      nothing);
      case 1: {
        const Location side = AnySide();
        return Expect(
            rig_->Start<CopyResult>(verbs::Sync, ref, side, Below(2) == 0),
            {{id}}, nothing);
      }
      case 2: {
        const bool discard = Below(8) == 0;
        return Expect(rig_->Start<CopyResult>(verbs::Evict, ref, discard),
                      {{id}}, [=, this](const CopyResult&) {
                        if (discard) std::ranges::fill(model_[id], kUndefined);
                      });
      }
      default: {
        const NewBuffer place = AnyPlace();
        const MigrateSpec spec{ref, place.kernel,
                               place.mirrored ? place.location : std::nullopt,
                               AnyDemand()};
        return Expect(rig_->Start<CopyResult>(verbs::Migrate, spec),
                      {{.buffer = id, .sided = spec.location.has_value()}},
                      nothing);
      }
    }
  }

  void SubmitSwap(Id first) {
    const Id second = AnyBuffer();
    Expect(rig_->Start<BufferPair>(verbs::Swap, BufferRef(first),
                                   BufferRef(second)),
           {{first, {0, 0}}, {second}}, [=, this](const BufferPair&) {
             std::swap(model_[first], model_[second]);
           });
  }

  void SubmitAssign(Id from) {
    const Id to = AnyBuffer();
    const Pending<CopyResult> pending =
        rig_->StartCopy({.source = BufferRef(from),
                         .destination = BufferRef(to),
                         .route = AnyDemand(),
                         .assign = true});
    // An interrupted one leaves the size as it was, and any of the bytes
    // written.
    replays_.emplace_back([=, this] {
      const Reason reason = ReasonOf(rig_->Await(pending).status());
      if (model_.contains(to) &&
          (reason == Reason::kInterrupted || reason == Reason::kDeviceFailed)) {
        std::ranges::fill(model_[to], kUndefined);
      }
    });
    Expect(pending, {{from, {0, 0}}, {to, {}, true}},
           [=, this](const CopyResult&) { model_[to] = model_[from]; });
  }

  // A view that is made, used by its name and freed, with no wait between.
  void SubmitThroughView(Id id) {
    const Range range{Below(model_[id].size() / 2 + 1),
                      Below(model_[id].size() / 2 + 1)};
    const std::string name = views_.emplace_back(absl::StrCat("v", names_++));
    const Pending<BufferInfo> made = rig_->Start<BufferInfo>(
        verbs::CreateView,
        ViewSpec{.base = BufferRef(id), .name = name, .range = range});
    const uint8_t value = random_();
    const Pending<uint64_t> filled =
        rig_->Start<uint64_t>(verbs::Fill, name, Range(), value);
    const Pending<BufferInfo> freed =
        rig_->Start<BufferInfo>(verbs::Free, name);
    const auto exists = std::make_shared<bool>(false);
    Expect(made, {{id, range}}, [=](const BufferInfo&) { *exists = true; });
    submitted_ += 2;
    replays_.emplace_back([=, this] {
      const absl::Status status = rig_->Await(filled).status();
      rig_->Await(freed).IgnoreError();
      const Reason reason = ReasonOf(status);
      if (!*exists) {
        EXPECT_FALSE(status.ok());
      } else if (status.ok() || reason == Reason::kDeviceFailed) {
        Store(id, range.offset,
              Bytes(*range.size, status.ok() ? value : kUndefined));
      } else {
        EXPECT_TRUE(absl::IsResourceExhausted(status)) << status;
      }
    });
  }

  void SubmitRedescription(Id id) {
    if (Below(2)) {
      return Expect(rig_->Start<BufferInfo>(
                        verbs::SetTensors, BufferRef(id),
                        TensorSet{{{"none", 0, {.shape = {0}}}}, {{"k", "v"}}}),
                    {{id}}, [](const BufferInfo& buffer) {
                      EXPECT_EQ(buffer.tensor_count, 1U);
                    });
    }
    const uint64_t rows = AnySize() / 6;
    Expect(rig_->Start<BufferInfo>(verbs::Reshape, BufferRef(id),
                                   Layout{ElementType::kInt16, {rows, 3}}),
           {{id}},
           [=, this](const BufferInfo&) { model_[id].resize(6 * rows); });
  }

  // Squares a matrix of one small number, written to either side, and reads
  // that from either.
  void SubmitMultiply() {
    const auto matrix = [](float value) {
      const std::vector<float> values(kEdge * kEdge, value);
      return std::string(reinterpret_cast<const char*>(values.data()),
                         values.size() * sizeof value);
    };
    const float value = Below(100);
    const Pending<uint64_t> written =
        rig_->StartWrite(BufferRef("a").On(AnySide()), 0, matrix(value));
    const Pending<double> multiplied =
        rig_->Start<double>(verbs::Multiply, MultiplySpec{"a", "a", "c"});
    const Pending<std::string> read =
        rig_->StartRead(BufferRef("c").On(AnySide()));
    operations_.push_back(multiplied.operation);
    submitted_ += 3;
    replays_.emplace_back([=, this] {
      const bool wrote = rig_->Await(written).ok();
      const bool ran = rig_->Await(multiplied).ok();
      const absl::StatusOr<std::string> product = rig_->Await(read);
      if (wrote && ran && product.ok()) {
        EXPECT_EQ(*product, matrix(kEdge * value * value));
      }
    });
  }

  // Frees a buffer, or gives its name to another.
  void SubmitRemoval(Id id) {
    const Id heir = AnyBuffer();
    if (heir == id || !at_risk_.empty() || Below(2)) {
      at_risk_.insert(id);
      return Expect(rig_->Start<BufferInfo>(verbs::Free, BufferRef(id)), {{id}},
                    [=, this](const BufferInfo&) { model_.erase(id); });
    }
    at_risk_.insert(id);
    const std::string name =
        rig_->engine().Inspect([&](const Catalog& catalog) {
          return catalog.Describe(BufferRef(id))->name;
        });
    Expect(rig_->Start<BufferInfo>(verbs::Publish, BufferRef(heir), name,
                                   std::nullopt),
           {{heir}}, [=, this](const BufferInfo&) { replaced_.push_back(id); });
  }

  std::mt19937_64 random_;
  const bool stepped_;
  uint64_t submitted_ = 0;
  std::unique_ptr<Rig> rig_;
  std::map<Id, Bytes> model_;
  int names_ = 0;
  std::string trace_;
  // These five are about the current round.
  std::vector<std::string> views_;
  std::vector<OperationPtr> operations_;
  std::vector<std::function<void()>> replays_;
  // Being freed or replaced, so that a later operation may not find them.
  std::set<Id> at_risk_;
  std::vector<Id> replaced_;
};

uint64_t Setting(const char* name, uint64_t otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : std::strtoull(value, nullptr, 10);
}

void RunSeeds(uint64_t count, bool stepped) {
  const uint64_t first = Setting("PEERCOPY_SEED", 1);
  count = Setting("PEERCOPY_SEEDS", std::getenv("PEERCOPY_SEED") ? 1 : count);
  uint64_t operations = 0;
  for (uint64_t seed = first;
       seed < first + count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("PEERCOPY_SEED=", seed));
    Scenario scenario(seed, stepped);
    scenario.Run(40);
    operations += scenario.submitted();
  }
  std::cout << operations << " operations\n";
}

TEST(Property, SteppedOnOneThread) { RunSeeds(40, true); }
TEST(Property, OnRealThreads) { RunSeeds(8, false); }

TEST(Property, ASeedReplaysExactly) {
  const std::string trace = Scenario(7, true).Run(40);
  EXPECT_THAT(trace, testing::HasSubstr("CANCELLED"));
  EXPECT_EQ(Scenario(7, true).Run(40), trace);
}

}  // namespace
}  // namespace peercopy::test
