[sh_test(
    name = source.removesuffix(".py"),
    srcs = ["pytest.sh"],
    args = ["$(rootpath {})".format(source)],
    data = [
        source,
        "conftest.py",
        "//client/cli:peercopy",
        "//proto:api_python",
        "//server:peercopyd",
        "//tests/sim:libcuda.so.1",
        "//tools:demo.sh",
        "@conda//:bin/grpcurl",
        "@conda//:bin/python",
    ],
) for source in glob(["*_test.py"])]
