cc_library(
    name = "avx2",
    srcs = ["avx2.cc"],
    hdrs = ["avx2.h"],
    copts = ["-mavx2"],
    deps = ["@conda//:xxhash"],
)

cc_library(
    name = "hash",
    srcs = ["hasher.cc"],
    hdrs = ["hasher.h"],
    visibility = ["//lib:__subpackages__"],
    deps = [
        ":avx2",
        "@conda//:xxhash",
    ],
)
