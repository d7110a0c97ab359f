exports_files(["demo.sh"])

# What package.sh takes from the build.
filegroup(
    name = "shipped",
    srcs = glob(["package/*"]) + [
        "//client/cli:peercopy",
        "//client/cpp:installed_headers",
        "//client/cpp:libpeercopy.so",
        "//client/python",
        "//deploy",
        "//examples",
        "//lib/base:installed_headers",
        "//proto:api",
        "//server:peercopy-worker",
        "//server:peercopyd",
    ],
    visibility = ["//tests:__subpackages__"],
)
