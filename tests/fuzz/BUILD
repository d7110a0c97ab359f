# With --config=fuzz these are libFuzzer programs, which `./dev fuzz` runs. Otherwise each is a quick
# test, with seeded inputs.
config_setting(
    name = "fuzzing",
    define_values = {"fuzzing": "1"},
)

cc_library(
    name = "replay",
    testonly = True,
    srcs = ["replay.cc"],
    deps = [
        "//lib/base",
        "@conda//:gtest",
    ],
    alwayslink = True,
)

[cc_test(
    name = name + "_fuzz",
    srcs = [name + "_fuzz.cc"] + glob(["*.h"]),
    data = glob(
        ["seeds/{}/*".format(name)],
        allow_empty = True,
    ),
    env = {"PEERCOPY_SEEDS": "tests/fuzz/seeds/" + name},
    deps = deps + select({
        ":fuzzing": [],
        "//conditions:default": [":replay"],
    }),
) for name, deps in {
    "local": [
        "//server",
        "//tests/sim",
    ],
    "npy": ["//client/formats"],
    "safetensors": ["//client/formats"],
    "text": ["//client/formats"],
    "records": ["//tests/sim"],
    "ring": [
        "//server",
        "//tests/sim",
    ],
    "sizes": ["//lib/base"],
}.items()]
