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
        "//lib/base:flags",
        "//lib/wire",
        "@conda//:indicators",
        "@conda//:json",
    ],
)
