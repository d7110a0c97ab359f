#ifndef PEERCOPY_CLIENT_CLI_NUMBER_TABLE_H_
#define PEERCOPY_CLIENT_CLI_NUMBER_TABLE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace peercopy::cli {

// Reads a text file, or standard input for "-", with a row of sizes on each
// line, and gives its columns. `names` say what each column is.
absl::StatusOr<std::vector<std::vector<uint64_t>>> ReadNumberTable(
    const std::string& path, const std::vector<std::string>& names);

}  // namespace peercopy::cli

#endif  // PEERCOPY_CLIENT_CLI_NUMBER_TABLE_H_
