cc_library(
    name = "fixture",
    testonly = True,
    hdrs = ["fixture.h"],
    deps = [
        "//client/cpp:client",
        "//server",
        "//tests/sim",
    ],
)

[cc_test(
    name = source.removesuffix(".cc"),
    srcs = [source],
    deps = [":fixture"],
) for source in glob(["*_test.cc"])]
