cc_library(
    name = "wire",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//client:__subpackages__",
        "//server:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//lib/base",
        "//lib/hash",
        "//proto:service",
        "@conda//:openssl",
    ],
)
