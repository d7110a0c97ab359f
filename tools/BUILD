exports_files(["demo.sh"])

# What package.sh takes from the build.
filegroup(
    name = "shipped",
    srcs = [
        "//client/cli:peercopy",
        "//client/cpp:libpeercopy.so",
        "//server:peercopyd",
    ],
)
