// What each thread of a bulk transfer does, and how the threads share the work.

#ifndef PEERCOPY_CLIENT_CPP_CARRIERS_H_
#define PEERCOPY_CLIENT_CPP_CARRIERS_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "absl/types/span.h"
#include "client/cpp/bulk.h"
#include "client/cpp/crew.h"
#include "client/cpp/windows.h"

namespace peercopy {

// Deals out consecutive pieces of `size` bytes. Thread safe.
class Dealer {
 public:
  explicit Dealer(uint64_t size) : size_(size) {}

  // The first piece is dealt even if it is empty, so that its range is checked.
  std::optional<ByteRange> Next(uint64_t most) {
    const uint64_t begin = next_.fetch_add(most);
    if (begin > 0 && begin >= size_) return std::nullopt;
    return ByteRange{begin, std::min(begin + most, size_)};
  }

 private:
  const uint64_t size_;
  std::atomic<uint64_t> next_ = 0;
};

// Reads a source piece by piece. Thread safe.
class Cutter {
 public:
  Cutter(const ByteSource& source, const UploadTarget& target, const Crew& crew)
      : source_(source),
        target_(target),
        crew_(crew),
        dealer_(source.size.value_or(0)) {}

  const UploadTarget& target() const { return target_; }
  bool checksums() const { return source_.fetch != nullptr; }
  bool has_size() const { return source_.size.has_value(); }
  // Fills the start of `into`, and gives where in the buffer that belongs.
  absl::StatusOr<std::optional<Range>> Next(absl::Span<char> into)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // The same in two steps, for a source with a size. The bytes may refer to the
  // source's memory, and then hold `borrower` until gRPC has let go.
  std::optional<Range> Deal(uint64_t most);
  absl::StatusOr<absl::Cord> Load(const Range& piece,
                                  const std::shared_ptr<void>& borrower) const;

 private:
  const ByteSource& source_;
  const UploadTarget& target_;
  const Crew& crew_;
  Dealer dealer_;
  // For a source without a size.
  Mutex mutex_;
  uint64_t read_ ABSL_GUARDED_BY(mutex_) = 0;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
};

absl::Status UploadThrough(Connection& connection, Window& window,
                           Cutter& cutter, Crew& crew);
absl::Status UploadOver(Connection& connection, Line& line, Cutter& cutter,
                        Crew& crew);

absl::Status DownloadThrough(Connection& connection, Window& window,
                             const DownloadOrigin& origin, Dealer& dealer,
                             const ByteSink& sink, Crew& crew);
absl::Status DownloadOver(Connection& connection, Line& line,
                          const DownloadOrigin& origin, Dealer& dealer,
                          uint64_t stripe, const ByteSink& sink, Crew& crew);

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_CARRIERS_H_
