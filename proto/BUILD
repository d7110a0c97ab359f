load("//tools:proto.bzl", "generate_proto")

package(default_visibility = [
    "//client:__subpackages__",
    "//lib/wire:__pkg__",
    "//server:__pkg__",
    "//tests:__subpackages__",
])

API = glob(["peercopy/v1/*.proto"])

filegroup(
    name = "api",
    srcs = API,
    visibility = ["//tools:__pkg__"],
)

generate_proto(
    name = "api_cpp",
    srcs = API,
    flags = [
        "--cpp_out=OUT",
        "--grpc_out=OUT",
    ],
    suffixes = [
        ".pb.h",
        ".pb.cc",
        ".grpc.pb.h",
        ".grpc.pb.cc",
    ],
)

generate_proto(
    name = "local_cpp",
    srcs = ["peercopy/local/v1/local.proto"],
    flags = ["--cpp_out=OUT"],
    imports = API,
    suffixes = [
        ".pb.h",
        ".pb.cc",
    ],
)

cc_library(
    name = "messages",
    srcs = [
        "peercopy/local/v1/local.pb.cc",
        "peercopy/v1/peercopy.pb.cc",
        "peercopy/v1/resources.pb.cc",
    ],
    hdrs = [
        "peercopy/local/v1/local.pb.h",
        "peercopy/v1/peercopy.pb.h",
        "peercopy/v1/resources.pb.h",
    ],
    includes = ["."],
    deps = ["@conda//:protobuf"],
)

cc_library(
    name = "service",
    srcs = ["peercopy/v1/peercopy.grpc.pb.cc"],
    hdrs = ["peercopy/v1/peercopy.grpc.pb.h"],
    deps = [
        ":messages",
        "@conda//:grpc",
    ],
)

cc_library(
    name = "monitoring",
    srcs = [
        "peercopy/v1/monitoring.grpc.pb.cc",
        "peercopy/v1/monitoring.pb.cc",
    ],
    hdrs = [
        "peercopy/v1/monitoring.grpc.pb.h",
        "peercopy/v1/monitoring.pb.h",
    ],
    includes = ["."],
    deps = ["@conda//:grpc"],
)

generate_proto(
    name = "health_cpp",
    srcs = ["grpc/health/v1/health.proto"],
    flags = ["--cpp_out=OUT"],
    suffixes = [
        ".pb.h",
        ".pb.cc",
    ],
)

cc_library(
    name = "health_descriptor",
    srcs = [
        "grpc/health/v1/health.pb.cc",
        "grpc/health/v1/health.pb.h",
    ],
    includes = ["."],
    deps = ["@conda//:protobuf"],
    alwayslink = True,
)

generate_proto(
    name = "api_python",
    srcs = API,
    flags = [
        "--python_out=OUT",
        "--grpc_python_out=OUT",
    ],
    suffixes = [
        "_pb2.py",
        "_pb2_grpc.py",
    ],
)
