#include "lib/memory/vault.h"

#include <algorithm>
#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/status.h"

namespace peercopy {

Vault::Vault(Keeper& keeper, std::string_view tenant)
    : keeper_(keeper), prefix_(absl::StrCat("block/", tenant, "/")) {}

absl::StatusOr<std::map<uint64_t, Vault::Deposited>> Vault::List() {
  ASSIGN_OR_RETURN(KeptMap kept, keeper_.List(prefix_));
  std::map<uint64_t, Deposited> found;
  for (auto& [key, entry] : kept) {
    const std::array<std::string, 3> words = absl::StrSplit(entry.text, ' ');
    Label label{words[0], words[1] == LocationName(Location::kHost)
                              ? Location::kHost
                              : Location::kDevice};
    uint64_t number = 0;
    if (!absl::SimpleAtoi(key, &number) ||
        !absl::SimpleAtoi(words[2], &label.size)) {
      return absl::DataLossError("the label of a kept block is damaged");
    }
    found[number] = {std::move(label), std::move(entry.fd)};
    last_number_ = std::max<uint64_t>(last_number_, number);
  }
  return found;
}

absl::StatusOr<Vault::Receipt> Vault::Deposit(const Label& label, int fd) {
  const uint64_t number = ++last_number_;
  RETURN_IF_ERROR(
      keeper_.Put(absl::StrCat(prefix_, number),
                  absl::StrCat(label.device_uuid, " ",
                               LocationName(label.location), " ", label.size),
                  fd));
  return ReceiptFor(number);
}

void Vault::Discard(uint64_t number) {
  if (!locked_) keeper_.Erase(absl::StrCat(prefix_, number));
}

}  // namespace peercopy
