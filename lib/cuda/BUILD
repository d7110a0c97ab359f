cc_library(
    name = "cuda",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    linkopts = ["-ldl"],
    visibility = [
        "//client:__subpackages__",
        "//lib/device:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//lib/base",
        "@conda//:cuda",
    ],
)
