#include "lib/hash/avx2.h"

#define XXH_INLINE_ALL
#include "xxhash.h"

namespace peercopy {

void AddToHashWithAvx2(void* state, const char* bytes, size_t size) {
  XXH3_64bits_update(static_cast<XXH3_state_t*>(state), bytes, size);
}

}  // namespace peercopy
