cc_library(
    name = "bench",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//client:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//client/cpp:client",
        "//lib/cuda",
        "@conda//:xxhash",
    ],
)
