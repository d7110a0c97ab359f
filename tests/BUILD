# What `package.sh --tests` takes from the build.
filegroup(
    name = "shipped",
    testonly = True,
    srcs = [
        "//tests/benchmarks:baselines",
        "//tests/engine:batch_test",
        "//tests/engine:conformance_test",
        "//tests/engine:large_test",
        "//tests/engine:takeover_test",
        "//tests/gpu:libfault.so",
    ],
    visibility = ["//visibility:public"],
)
