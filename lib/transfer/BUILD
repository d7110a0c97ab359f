cc_library(
    name = "transfer",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//lib/catalog:__pkg__",
        "//lib/ops:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//lib/memory"],
)
