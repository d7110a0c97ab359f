cc_library(
    name = "memory",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//lib/transfer:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//lib/device"],
)
