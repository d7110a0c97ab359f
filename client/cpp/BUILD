cc_library(
    name = "public_headers",
    hdrs = glob(["peercopy/*.h"]),
    strip_include_prefix = "/client/cpp",
    deps = ["//lib/base:public_headers"],
)

cc_library(
    name = "client",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "byte_io.h",
            "mover.h",
            "patient_client.h",
        ],
    ),
    # For the daemon, which is a client of its peers.
    hdrs = [
        "byte_io.h",
        "mover.h",
        "patient_client.h",
    ],
    implementation_deps = [
        "//client/formats",
        "//lib/cuda",
        "//lib/wire",
    ],
    visibility = ["//visibility:public"],
    deps = [":public_headers"],
    alwayslink = True,
)

cc_library(
    name = "monitor",
    srcs = [
        "line.h",
        "monitor/monitor.cc",
    ],
    hdrs = ["monitor/monitor.h"],
    visibility = ["//client/cli:__pkg__"],
    deps = [
        ":client",
        "//lib/wire",
        "//proto:monitoring",
    ],
)

cc_binary(
    name = "libpeercopy.so",
    linkopts = ["-Wl,-soname,libpeercopy.so"],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [":client"],
)

filegroup(
    name = "installed_headers",
    srcs = glob(["peercopy/*.h"]),
    visibility = ["//tools:__pkg__"],
)
