[cc_test(
    name = source.removesuffix(".cc"),
    size = "small",
    srcs = [source],
    tags = ["engine"],
    deps = ["//tests/sim"],
) for source in glob(["*_test.cc"])]
