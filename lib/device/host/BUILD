cc_library(
    name = "host",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = ["@conda//:eigen"],
    visibility = [
        "//server:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//lib/device"],
)
