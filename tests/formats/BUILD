[cc_test(
    name = source.removesuffix(".cc"),
    srcs = [
        source,
        "files.h",
    ],
    tags = ["engine"],
    deps = [
        "//client/formats",
        "@conda//:gtest",
    ],
) for source in glob(["*_test.cc"])]
