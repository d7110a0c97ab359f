cc_library(
    name = "protocol",
    hdrs = ["protocol.h"],
    visibility = ["//server:__pkg__"],
    deps = ["//lib/base"],
)

# Neither CUDA nor gRPC can bring it down.
cc_library(
    name = "keeper",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["protocol.h"],
    ),
    visibility = ["//server:__pkg__"],
    deps = [":protocol"],
    alwayslink = True,
)
