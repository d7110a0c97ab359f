cc_library(
    name = "formats",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//client:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//lib/base",
        "@conda//:json",
    ],
)
