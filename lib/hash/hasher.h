#ifndef PEERCOPY_LIB_HASH_HASHER_H_
#define PEERCOPY_LIB_HASH_HASHER_H_

#include <cstdint>
#include <memory>
#include <string_view>

struct XXH3_state_s;

namespace peercopy {

// The XXH3 hash of bulk data that comes in pieces.
class Hasher {
 public:
  Hasher();

  void Add(std::string_view bytes);
  uint64_t Digest() const;

 private:
  struct Free {
    void operator()(XXH3_state_s* state) const;
  };

  std::unique_ptr<XXH3_state_s, Free> state_;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_HASH_HASHER_H_
