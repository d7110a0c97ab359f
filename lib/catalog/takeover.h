#ifndef PEERCOPY_LIB_CATALOG_TAKEOVER_H_
#define PEERCOPY_LIB_CATALOG_TAKEOVER_H_

#include "absl/status/status.h"
#include "lib/catalog/catalog.h"
#include "lib/catalog/journal.h"
#include "lib/transfer/account.h"

namespace peercopy {

// Fills an empty catalog with all that earlier workers left in the journal and
// the vault, and gives each of the account's devices its kernel. A failure
// leaves what is kept as it was. Slow.
absl::Status TakeOver(Account& account, const Journal& journal,
                      Catalog& catalog);

}  // namespace peercopy

#endif  // PEERCOPY_LIB_CATALOG_TAKEOVER_H_
