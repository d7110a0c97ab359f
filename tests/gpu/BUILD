cc_binary(
    name = "libfault.so",
    testonly = True,
    srcs = ["fault.cc"],
    linkopts = ["-ldl"],
    linkshared = True,
    visibility = ["//tests:__pkg__"],
    deps = ["@conda//:cuda"],
)
