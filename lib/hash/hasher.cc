#include "lib/hash/hasher.h"

#include "lib/hash/avx2.h"
#include "xxhash.h"

namespace peercopy {

Hasher::Hasher() : state_(XXH3_createState()) {
  XXH3_64bits_reset(state_.get());
}

void Hasher::Add(std::string_view bytes) {
  // The prebuilt library stops at SSE2, which slows a copy between daemons by
  // an eighth.
  if (__builtin_cpu_supports("avx2")) {
    AddToHashWithAvx2(state_.get(), bytes.data(), bytes.size());
  } else {
    XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
  }
}

uint64_t Hasher::Digest() const { return XXH3_64bits_digest(state_.get()); }

void Hasher::Free::operator()(XXH3_state_s* state) const {
  XXH3_freeState(state);
}

}  // namespace peercopy
