[sh_test(
    name = source.removesuffix(".py"),
    srcs = ["pytest.sh"],
    args = ["$(rootpath {})".format(source)],
    data = [
        source,
        "conftest.py",
        "peers.py",
        "watching.py",
        "//proto:api_python",
        "//tests/sim:libcuda.so.1",
        "//tools:demo.sh",
        "//tools:shipped",
        "@conda//:bin/grpcurl",
        "@conda//:bin/python",
    ] + (["//:docs/monitoring.md"] if source == "monitoring_test.py" else []),
) for source in glob(["*_test.py"])]
