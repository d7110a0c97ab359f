cc_binary(
    name = "peercopy/_native.abi3.so",
    srcs = glob(["native/*"]),
    copts = ["-fvisibility=hidden"],
    # Another copy of the library in the process must not stand in for this one.
    linkopts = ["-Wl,-Bsymbolic"],
    linkshared = True,
    deps = [
        "//client/cpp:client",
        "//lib/base",
        "@conda//:dlpack",
        "@conda//:nanobind",
    ],
)

filegroup(
    name = "python",
    srcs = glob(["peercopy/*"]) + [":peercopy/_native.abi3.so"],
    visibility = ["//visibility:public"],
)
