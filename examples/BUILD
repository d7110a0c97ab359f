filegroup(
    name = "examples",
    srcs = glob([
        "*.cc",
        "*.py",
    ]) + ["CMakeLists.txt"],
    visibility = ["//tools:__pkg__"],
)

cc_binary(
    name = "copy",
    srcs = ["copy.cc"],
    deps = ["//client/cpp:client"],
)
