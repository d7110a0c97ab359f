cc_binary(
    name = "peercopy",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//visibility:public"],
    deps = [
        "//client/bench",
        "//client/cpp:client",
        "//client/cpp:monitor",
        "//lib/base:flags",
        "//lib/cuda",
        "//lib/wire",
        "@conda//:indicators",
        "@conda//:json",
    ],
)
