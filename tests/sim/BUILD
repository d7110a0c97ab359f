package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

cc_library(
    name = "memory_keeper",
    hdrs = ["memory_keeper.h"],
    deps = ["//lib/base"],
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
        ":memory_keeper",
        "//lib/device/cuda",
        "//lib/device/host",
        "//lib/ops",
        "@conda//:gtest",
    ],
)

# Whatever loads the first takes it for the real driver from then on, so tests that have GPU cases
# too load the second.
[cc_binary(
    name = name,
    srcs = ["fake_driver.cc"],
    linkopts = ["-Wl,-soname," + name],
    linkshared = True,
    deps = ["@conda//:cuda"],
) for name in [
    "libcuda.so.1",
    "libfake_cuda.so",
]]
