#include "lib/catalog/journal.h"

#include <unistd.h>

#include <cerrno>

#include "absl/log/check.h"
#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "lib/base/memory_file.h"
#include "lib/base/status.h"
#include "lib/base/units.h"
#include "lib/catalog/encoding.h"

namespace peercopy {
namespace {

constexpr std::string_view kKeyPrefix = "journal/";

// No tenant's key is the start of another's.
std::string KeyOf(std::string_view tenant) {
  return absl::StrCat(kKeyPrefix, tenant, "/");
}

absl::Status CheckVersion(const Kept& kept) {
  if (kept.text == absl::StrCat(kRecordVersion)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrFormat("the records have format version %s, and this program "
                      "reads version %d",
                      kept.text, kRecordVersion));
}

// The transactions that are whole. A crash can cut the last one short.
std::string_view WholeTransactions(std::string_view log) {
  size_t rest = log.size();
  for (Decoder decoder(log); decoder.Text(), decoder.ok();) {
    rest = decoder.remaining();
  }
  return log.substr(0, log.size() - rest);
}

absl::StatusOr<Journal::Contents> Replay(std::string_view log,
                                         std::string_view prefix) {
  Journal::Contents contents;
  for (Decoder transactions(log); transactions.remaining() > 0;) {
    for (Decoder changes(transactions.Text()); changes.remaining() > 0;) {
      std::string_view key = changes.Text();
      const std::string_view value = changes.Text();
      if (!changes.ok()) return absl::DataLossError("the journal is damaged");
      if (!absl::ConsumePrefix(&key, prefix)) continue;
      value.empty() ? void(contents.erase(key)) : void(contents[key] = value);
    }
  }
  return contents;
}

std::string Framed(std::string_view transaction) {
  std::string framed;
  Encoder(framed).Text(transaction);
  return framed;
}

}  // namespace

void Journal::Transaction::Put(std::string_view key, std::string_view value) {
  Encoder encoder(bytes_);
  encoder.Text(key);
  encoder.Text(value);
}

absl::StatusOr<std::vector<std::string>> Journal::Tenants(Keeper& keeper) {
  ASSIGN_OR_RETURN(const KeptMap journals, keeper.List(kKeyPrefix));
  std::vector<std::string> tenants;
  for (const auto& [key, kept] : journals) {
    RETURN_IF_ERROR(CheckVersion(kept));
    tenants.emplace_back(absl::StripSuffix(key, "/"));
  }
  return tenants;
}

void Journal::Remove(Keeper& keeper, std::string_view tenant) {
  keeper.Erase(KeyOf(tenant));
}

absl::StatusOr<std::shared_ptr<Journal>> Journal::Open(Keeper& keeper,
                                                       std::string_view tenant,
                                                       Executor& background) {
  std::shared_ptr<Journal> journal(
      new Journal(keeper, KeyOf(tenant), background));
  ASSIGN_OR_RETURN(Kept kept, keeper.Get(journal->key_));
  if (kept.fd.valid()) {
    RETURN_IF_ERROR(CheckVersion(kept));
  } else {
    ASSIGN_OR_RETURN(kept.fd, MakeMemoryFile({}));
  }
  ASSIGN_OR_RETURN(const std::string log, ReadFrom(kept.fd.get()));
  const uint64_t size = WholeTransactions(log).size();
  if (ftruncate(kept.fd.get(), size) != 0) {
    return absl::ErrnoToStatus(errno, "ftruncate");
  }
  MutexLock lock(journal->mutex_);
  RETURN_IF_ERROR(journal->MoveTo(std::move(kept.fd), size));
  return journal;
}

absl::StatusOr<Journal::Contents> Journal::Read(std::string_view prefix) const {
  MutexLock lock(mutex_);
  ASSIGN_OR_RETURN(const std::string log, ReadFrom(file_->get()));
  return Replay(log, prefix);
}

void Journal::Append(const Transaction& transaction) {
  const std::string framed = Framed(transaction.bytes_);
  MutexLock lock(mutex_);
  QCHECK_OK(WriteAt(file_->get(), size_, framed)) << "cannot keep the records";
  size_ += framed.size();
  if (size_ < 2 * compact_size_ + 256 * kKiB) return;
  if (std::exchange(compacting_, true)) return;
  background_.Post([self = shared_from_this()] {
    const absl::Status status = self->Compact();
    MutexLock lock(self->mutex_);
    self->compacting_ = false;
    if (status.ok()) return;
    LOG(WARNING) << "cannot shorten the journal: " << status.message();
    self->compact_size_ = self->size_;
  });
}

absl::Status Journal::Compact() {
  std::shared_ptr<const UniqueFd> old;
  {
    MutexLock lock(mutex_);
    old = file_;
  }
  ASSIGN_OR_RETURN(const std::string log, ReadFrom(old->get()));
  const std::string_view replayed = WholeTransactions(log);
  ASSIGN_OR_RETURN(const Contents contents, Replay(replayed, ""));
  Transaction all;
  for (const auto& [key, value] : contents) all.Put(key, value);
  const std::string compact = Framed(all.bytes_);
  ASSIGN_OR_RETURN(UniqueFd file, MakeMemoryFile(compact));

  // Only what has been appended meanwhile is copied under the lock.
  MutexLock lock(mutex_);
  ASSIGN_OR_RETURN(const std::string tail,
                   ReadFrom(old->get(), replayed.size()));
  RETURN_IF_ERROR(WriteAt(file.get(), compact.size(), tail));
  RETURN_IF_ERROR(MoveTo(std::move(file), compact.size() + tail.size()));
  compact_size_ = compact.size();
  return absl::OkStatus();
}

absl::Status Journal::MoveTo(UniqueFd file, uint64_t size) {
  RETURN_IF_ERROR(keeper_.Put(key_, absl::StrCat(kRecordVersion), file.get()));
  file_ = std::make_shared<const UniqueFd>(std::move(file));
  size_ = size;
  return absl::OkStatus();
}

}  // namespace peercopy
