cc_library(
    name = "catalog",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//lib/ops:__pkg__",
        "//server:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//lib/transfer",
        "@conda//:xxhash",
    ],
)
