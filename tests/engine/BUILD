[cc_test(
    name = source.removesuffix(".cc"),
    srcs = [source],
    data = ["//tests/sim:libfake_cuda.so"],
    # Sanitizers would need several times the memory.
    tags = ["exclusive"] if source == "large_test.cc" else ["engine"],
    visibility = ["//tests:__pkg__"],
    deps = [
        "//tests/sim",
        "@conda//:xxhash",
    ],
) for source in glob(["*_test.cc"])]
