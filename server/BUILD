cc_library(
    name = "server",
    srcs = glob(
        ["**/*.cc"],
        exclude = ["main.cc"],
    ),
    hdrs = glob(["**/*.h"]),
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//lib/base:flags",
        "//lib/device/cuda",
        "//lib/device/host",
        "//lib/ops",
        "//lib/wire",
        "//proto:health_descriptor",
        "@conda//:grpc_reflection",
        "@conda//:xxhash",
    ],
)

cc_binary(
    name = "peercopyd",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [":server"],
)
