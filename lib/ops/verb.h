#ifndef PEERCOPY_LIB_OPS_VERB_H_
#define PEERCOPY_LIB_OPS_VERB_H_

#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/base/executor.h"
#include "lib/catalog/catalog.h"
#include "lib/ops/meter.h"
#include "lib/ops/ordering.h"
#include "lib/ops/write_watches.h"
#include "lib/transfer/fabric.h"
#include "lib/transfer/transfer.h"

namespace peercopy {

class Courier;
struct Shipment;

// What a verb may use while the engine's lock is held.
struct Scope {
  const Caller& caller;
  Id operation;
  Catalog& catalog;
  const Ordering& ordering;
  WriteWatches& watches;
  Meter& meter;
  Account& account;
  Fabric& fabric;
  // Null if there is no way to other daemons.
  Courier* courier;
};

class Verb;
using VerbPtr = std::unique_ptr<Verb>;

// What a checked operation has to do.
struct Work {
  // For Check() to return: has `first` run under this operation's claims, and
  // then the check made anew.
  absl::Status AskFor(VerbPtr first);

  VerbPtr prelude;
  // They run side by side, so none writes what another touches.
  absl::InlinedVector<Transfer, 1> steps;
  // Instead of steps: starts work elsewhere, and calls back when that has
  // stopped.
  using ErrandDone = absl::AnyInvocable<void(const absl::Status&)>;
  absl::AnyInvocable<void(Progress&, ErrandDone)> errand;
  // What the errand carries. It lasts while the operation is pending.
  const Shipment* shipment = nullptr;
  // Asks for a call of Verb::Prepare().
  bool needs_preparing = false;
  // Promises that it makes no driver call, and is too short to be worth a
  // thread.
  bool prepares_quickly = false;
  // The existing bytes that the steps change.
  Accesses overwrites;
  // If set, asks to be checked again when the name with this key rises.
  Id awaits = 0;
  // The side that it uses of each mirror.
  std::map<Id, Location> sides;
  // What its progress counts.
  std::string_view unit = "bytes";
};

// One kind of operation. The engine takes every verb through these phases in
// this order, and skips to the reply at the first error.
class Verb {
 public:
  virtual ~Verb() = default;

  // Turns names into ids and says which bytes it may touch.
  virtual absl::Status Admit(const Scope& /*scope*/, Accesses& /*accesses*/) {
    return absl::OkStatus();
  }
  // Once earlier operations on those bytes are done: checks the request against
  // the records, and takes references to the blocks.
  virtual absl::Status Check(const Scope& /*scope*/, Work& /*work*/) {
    return absl::OkStatus();
  }
  // Makes slow driver calls, with no lock held.
  virtual absl::Status Prepare(Account& /*account*/, Work& /*work*/) {
    return absl::OkStatus();
  }
  // After the steps have landed. Changes all that it means to, or nothing.
  virtual absl::Status Commit(const Scope& /*scope*/) {
    return absl::OkStatus();
  }
  // Gives the reply as a task, so that the verb and its blocks can go first.
  virtual Task TakeReply(absl::Status status) = 0;

  // Whether it gives resources back, and so is never refused for load or
  // health.
  virtual bool releases() const { return false; }
  // Whether it keeps what a client has already, and so is not refused for load.
  virtual bool reclaims() const { return false; }
};

inline absl::Status Work::AskFor(VerbPtr first) {
  prelude = std::move(first);
  return absl::AbortedError("a prelude comes first");
}

// Called exactly once, on any thread, with no lock held. It must not block.
template <typename Result>
using Done = absl::AnyInvocable<void(absl::StatusOr<Result>)>;

template <typename Result>
class VerbReturning : public Verb {
 public:
  explicit VerbReturning(Done<Result> done) : done_(std::move(done)) {}

  Task TakeReply(absl::Status status) final {
    using Outcome = absl::StatusOr<Result>;
    return [done = std::move(done_),
            outcome = status.ok() ? Outcome(std::move(result_))
                                  : Outcome(std::move(status))]() mutable {
      done(std::move(outcome));
    };
  }

 protected:
  Result& result() { return result_; }

 private:
  Done<Result> done_;
  Result result_{};
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_OPS_VERB_H_
