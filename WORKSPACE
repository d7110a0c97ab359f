workspace(name = "peercopy")

load("//tools:conda.bzl", "conda_environment")

conda_environment(name = "conda")

# Bazel's built-in WORKSPACE suffix would download these three.
local_repository(
    name = "rules_cc",
    path = "tools/stubs/rules_cc",
)

local_repository(
    name = "rules_python",
    path = "tools/stubs/rules_python",
)

local_repository(
    name = "bazel_skylib",
    path = "tools/stubs/bazel_skylib",
)
