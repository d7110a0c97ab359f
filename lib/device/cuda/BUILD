load("//tools:cuda.bzl", "embedded_device_code")

embedded_device_code(
    name = "gather_image",
    src = "gather.cu",
    hdrs = [
        "gather.h",
        "//lib/device:segment.h",
    ],
    symbol = "kPeercopyGatherImage",
)

cc_library(
    name = "cuda",
    srcs = glob(["*.cc"]) + [":gather_image"],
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
