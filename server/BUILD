cc_library(
    name = "server",
    srcs = glob([
        "*.cc",
        "local/*.cc",
        "remote/*.cc",
        "rpc/*.cc",
    ]),
    hdrs = glob([
        "*.h",
        "local/*.h",
        "remote/*.h",
        "rpc/*.h",
    ]),
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//client/cpp:client",
        "//lib/ops",
        "//lib/wire",
        "//proto:health_descriptor",
        "//proto:monitoring",
        "@conda//:grpc_reflection",
        "@conda//:xxhash",
    ],
)

cc_library(
    name = "metrics",
    srcs = glob(["metrics/*.cc"]),
    hdrs = glob(["metrics/*.h"]),
    deps = [
        ":server",
        "@conda//:prometheus",
    ],
)

cc_binary(
    name = "peercopy-worker",
    srcs = glob(["worker/*"]),
    visibility = ["//visibility:public"],
    deps = [
        ":metrics",
        ":server",
        "//lib/base:flags",
        "//lib/device/cuda",
        "//lib/device/host",
        "//server/keeper:protocol",
        "@conda//:toml",
    ],
)

cc_binary(
    name = "peercopyd",
    data = [":peercopy-worker"],
    visibility = ["//visibility:public"],
    deps = ["//server/keeper"],
)
