package(default_visibility = ["//:__subpackages__"])

# Installed with the client library, and so included as "peercopy/...".
cc_library(
    name = "public_headers",
    hdrs = glob(["peercopy/*.h"]),
    strip_include_prefix = "/lib/base",
    deps = ["@conda//:abseil"],
)

cc_library(
    name = "base",
    srcs = glob(["*.cc"]),
    hdrs = glob(
        ["*.h"],
        exclude = ["flags.h"],
    ),
    deps = [
        ":public_headers",
        "@conda//:utf8",
    ],
    # The client library exports what the public headers declare.
    alwayslink = True,
)

cc_library(
    name = "flags",
    hdrs = ["flags.h"],
    deps = [
        ":base",
        "@conda//:cli11",
    ],
)

filegroup(
    name = "installed_headers",
    srcs = glob(["peercopy/*.h"]),
    visibility = ["//tools:__pkg__"],
)
