cc_library(
    name = "wire",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//client:__subpackages__",
        "//server:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//lib/base",
        "//proto:service",
    ],
)
