"""Exposes the conda environment's libraries and tools as @conda."""

_LIBRARY = """
cc_library(
    name = "{name}",
    hdrs = glob(["{name}/**"]),
    includes = ["{name}"],
    linkopts = {linkopts},
    deps = {deps},
)
"""

# Built against the stable ABI of Python 3.12, so one wheel serves every later version.
_NANOBIND = """
cc_library(
    name = "nanobind",
    srcs = ["nanobind/src/nb_combined.cpp"],
    hdrs = glob(["nanobind/include/**"]),
    textual_hdrs = glob(["nanobind/src/*", "nanobind/ext/**"]),
    includes = ["nanobind/include", "nanobind/ext/robin_map/include"],
    defines = ["Py_LIMITED_API=0x030C0000"],
    copts = ["-fno-strict-aliasing", "-fvisibility=hidden"],
    deps = [":python_headers"],
)
cc_library(name = "python_headers", hdrs = glob(["python/**"]), includes = ["python"])
"""

_TOOLS = ["clang-tidy", "grpc_cpp_plugin", "grpc_python_plugin", "grpcurl", "protoc", "python"]

def _link_flags(ctx, prefix, packages):
    result = ctx.execute(
        [prefix + "/bin/pkg-config", "--libs-only-l"] + packages,
        environment = {"PKG_CONFIG_PATH": prefix + "/lib/pkgconfig"},
    )
    if result.return_code != 0:
        fail("pkg-config failed: " + result.stderr)
    return result.stdout.strip().replace("  ", " ").split(" ")

def _library(ctx, prefix, name, headers, flags = [], deps = [], root = "include"):
    for header in headers:
        ctx.symlink("/".join([prefix, root, header]), name + "/" + header)
    search = ["-L{}/lib".format(prefix), "-Wl,-rpath,{}/lib".format(prefix), "-Wl,--as-needed"]
    return _LIBRARY.format(name = name, linkopts = search + flags if flags else [], deps = deps)

def _conda_environment(ctx):
    prefix = ctx.os.environ.get("PEERCOPY_ENV")
    if not prefix:
        fail("Run Bazel as `./dev bazel ...`, which sets up the environment.")
    abseil = ["absl_" + name for name in [
        "check",
        "flat_hash_map",
        "flat_hash_set",
        "log",
        "log_initialize",
        "random_random",
        "statusor",
        "str_format",
        "strings",
        "time",
    ]]
    grpc_flags = ["-lgrpc++", "-lgrpc", "-lgpr", "-labsl_synchronization"]
    targets = [
        _library(ctx, prefix, "abseil", ["absl"], _link_flags(ctx, prefix, abseil) + ["-pthread"]),
        _library(ctx, prefix, "protobuf", ["google"], _link_flags(ctx, prefix, ["protobuf"]), [":abseil", ":utf8"]),
        _library(ctx, prefix, "grpc", ["grpc", "grpcpp"], grpc_flags, [":protobuf"]),
        _library(ctx, prefix, "grpc_reflection", [], ["-lgrpc++_reflection"], [":grpc"]),
        _library(ctx, prefix, "gtest", ["gtest", "gmock"], ["-lgtest_main", "-lgmock", "-lgtest"]),
        _library(ctx, prefix, "utf8", ["utf8_range.h", "utf8_validity.h"], ["-lutf8_validity"]),
        _library(ctx, prefix, "openssl", ["openssl"], ["-lssl", "-lcrypto"]),
        _library(ctx, prefix, "xxhash", ["xxhash.h"], ["-lxxhash"]),
        _library(ctx, prefix, "prometheus", ["prometheus"], ["-lprometheus-cpp-pull", "-lprometheus-cpp-core"]),
        _library(ctx, prefix, "cli11", ["CLI"]),
        _library(ctx, prefix, "indicators", ["indicators"]),
        _library(ctx, prefix, "json", ["nlohmann"]),
        _library(ctx, prefix, "toml", ["toml++"]),
        _library(ctx, prefix, "eigen", ["Eigen"], root = "include/eigen3"),
        _library(ctx, prefix, "dlpack", ["dlpack"]),
        _NANOBIND,
        _library(ctx, prefix, "cuda", ["cuda.h", "cudaTypedefs.h"], root = "targets/x86_64-linux/include"),
    ]
    ctx.symlink(prefix + "/include/python3.12", "python")
    ctx.symlink(prefix + "/lib/python3.12/site-packages/nanobind", "nanobind")
    for tool in _TOOLS:
        ctx.symlink("{}/bin/{}".format(prefix, tool), "bin/" + tool)
    ctx.file("prefix.bzl", "PREFIX = {}\n".format(repr(prefix)))
    ctx.file("BUILD", "\n".join([
        'package(default_visibility = ["//visibility:public"])',
        'exports_files(glob(["bin/*"]))',
    ] + targets))

conda_environment = repository_rule(
    implementation = _conda_environment,
    environ = ["PEERCOPY_ENV"],
)
