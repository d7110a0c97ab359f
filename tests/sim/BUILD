package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

cc_library(
    name = "sim",
    srcs = [
        "rig.cc",
        "simulation.cc",
    ],
    hdrs = [
        "every_backend.h",
        "matchers.h",
        "rig.h",
        "simulation.h",
    ],
    deps = [
        "//lib/device/cuda",
        "//lib/device/host",
        "//lib/ops",
        "@conda//:gtest",
    ],
)

cc_binary(
    name = "libcuda.so.1",
    srcs = ["fake_driver.cc"],
    linkopts = ["-Wl,-soname,libcuda.so.1"],
    linkshared = True,
    deps = ["@conda//:cuda"],
)
