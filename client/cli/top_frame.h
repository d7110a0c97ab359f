#ifndef PEERCOPY_CLIENT_CLI_TOP_FRAME_H_
#define PEERCOPY_CLIENT_CLI_TOP_FRAME_H_

#include <string>
#include <string_view>

#include "client/cli/output.h"
#include "peercopy/v1/monitoring.pb.h"

namespace peercopy::cli {

// One picture of `peercopy top`, in both its forms.
struct Frame {
  Json json;
  std::string text;
};

// Its rates are those since `before`, which was `seconds` earlier.
Frame MakeFrame(const v1::Activity& before, const v1::Activity& now,
                double seconds);
Frame NotServingFrame(std::string_view why);

}  // namespace peercopy::cli

#endif  // PEERCOPY_CLIENT_CLI_TOP_FRAME_H_
