#include <memory>
#include <utility>

#include "lib/ops/verbs.h"
#include "xxhash.h"

namespace peercopy::verbs {

VerbPtr Checksum(BufferRef buffer, Range range, Done<ChecksumResult> done) {
  const std::shared_ptr<XXH3_state_t> hash(XXH3_createState(), XXH3_freeState);
  XXH3_64bits_reset(hash.get());
  const auto update = [hash](uint64_t /*offset*/,
                             absl::Span<const char> bytes) {
    XXH3_64bits_update(hash.get(), bytes.data(), bytes.size());
  };
  return Read(
      {.buffer = std::move(buffer),
       .range = range,
       .make_consumer =
           [update](uint64_t) { return Consumer{update, /*in_order=*/true}; }},
      [hash,
       done = std::move(done)](const absl::StatusOr<uint64_t>& bytes) mutable {
        if (!bytes.ok()) return done(bytes.status());
        done(ChecksumResult{XXH3_64bits_digest(hash.get()), *bytes});
      });
}

}  // namespace peercopy::verbs
