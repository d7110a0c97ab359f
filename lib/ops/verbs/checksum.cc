#include <memory>
#include <utility>

#include "lib/hash/hasher.h"
#include "lib/ops/verbs.h"

namespace peercopy::verbs {

VerbPtr Checksum(BufferRef buffer, Range range, Done<ChecksumResult> done) {
  const auto hash = std::make_shared<Hasher>();
  const auto update = [hash](uint64_t /*offset*/,
                             absl::Span<const char> bytes) {
    hash->Add({bytes.data(), bytes.size()});
  };
  return Read(
      {.buffer = std::move(buffer),
       .range = range,
       .make_consumer =
           [update](uint64_t) { return Consumer{update, /*in_order=*/true}; }},
      [hash,
       done = std::move(done)](const absl::StatusOr<uint64_t>& bytes) mutable {
        if (!bytes.ok()) return done(bytes.status());
        done(ChecksumResult{hash->Digest(), *bytes});
      });
}

}  // namespace peercopy::verbs
