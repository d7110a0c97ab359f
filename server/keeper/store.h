#ifndef PEERCOPY_SERVER_KEEPER_STORE_H_
#define PEERCOPY_SERVER_KEEPER_STORE_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "lib/base/keeper.h"
#include "server/keeper/protocol.h"

namespace peercopy::keeping {

// The notes and descriptors that workers leave for their successors.
class Store {
 public:
  ~Store();

  // Answers a worker's request. An error is the link's.
  absl::Status Answer(int link, Message request);

  void Note(std::string_view key, std::string text) {
    entries_[std::string(key)] = {std::move(text)};
  }
  std::string_view Text(std::string_view key) const;
  size_t Count(std::string_view prefix) const;

 private:
  KeptMap entries_;
};

}  // namespace peercopy::keeping

#endif  // PEERCOPY_SERVER_KEEPER_STORE_H_
