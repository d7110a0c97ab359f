exports_files(["segment.h"])

cc_library(
    name = "device",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//lib/device:__subpackages__",
        "//lib/memory:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//lib/base"],
)
