#ifndef PEERCOPY_LIB_HASH_AVX2_H_
#define PEERCOPY_LIB_HASH_AVX2_H_

#include <cstddef>

namespace peercopy {

// XXH3_64bits_update(), compiled for AVX2. Its file includes no C++ library,
// whose inline functions the linker could pick for other processors too.
void AddToHashWithAvx2(void* state, const char* bytes, size_t size);

}  // namespace peercopy

#endif  // PEERCOPY_LIB_HASH_AVX2_H_
