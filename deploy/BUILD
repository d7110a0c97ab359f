filegroup(
    name = "deploy",
    srcs = glob(
        ["**"],
        exclude = ["BUILD"],
    ),
    visibility = ["//tools:__pkg__"],
)
