#ifndef PEERCOPY_CLIENT_FORMATS_MODEL_H_
#define PEERCOPY_CLIENT_FORMATS_MODEL_H_

// One .safetensors file or several as one set of tensors.

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/formats/formats.h"
#include "client/formats/input_file.h"

namespace peercopy::formats {

// Errors name any other file than the one given.
absl::StatusOr<std::unique_ptr<Input>> OpenSafetensors(InputFile file);
absl::StatusOr<std::unique_ptr<Input>> OpenShardIndex(const InputFile& file);
absl::StatusOr<std::unique_ptr<Input>> OpenModelFolder(
    const std::string& folder);

}  // namespace peercopy::formats

#endif  // PEERCOPY_CLIENT_FORMATS_MODEL_H_
