cc_library(
    name = "host",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//server:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//lib/device"],
)
