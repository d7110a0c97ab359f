cc_library(
    name = "ops",
    srcs = glob([
        "*.cc",
        "verbs/*",
    ]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//server:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//lib/catalog",
        "//lib/hash",
    ],
)
