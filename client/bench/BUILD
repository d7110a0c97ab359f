load("//tools:cuda.bzl", "embedded_device_code")

embedded_device_code(
    name = "spin_image",
    src = "spin.cu",
    hdrs = [],
    symbol = "kPeercopySpinImage",
)

cc_library(
    name = "bench",
    srcs = glob(["*.cc"]) + [":spin_image"],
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
