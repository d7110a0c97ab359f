cc_library(
    name = "cuda",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//server:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//lib/cuda",
        "//lib/device",
    ],
)
