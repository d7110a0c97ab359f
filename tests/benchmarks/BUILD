cc_binary(
    name = "baselines",
    testonly = True,
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//tests:__pkg__"],
    deps = [
        "//client/bench",
        "//lib/device/cuda",
        "//lib/wire",
    ],
)
