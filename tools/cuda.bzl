"""Compiles device functions into bytes that the driver loads at run time."""

load("@conda//:prefix.bzl", "PREFIX")

# Machine code for each generation, and PTX of the oldest for those to come.
_TARGETS = ["arch=compute_{0},code=sm_{0}".format(sm) for sm in [75, 80, 90, 100, 120]] + [
    "arch=compute_75,code=compute_75",
]

def embedded_device_code(name, src, hdrs, symbol):
    """Makes a C file that defines `symbol` as the fat binary of `src`."""
    native.genrule(
        name = name,
        srcs = [src] + hdrs,
        outs = [name + ".c"],
        cmd = " ".join([
            "{0}/bin/nvcc -ccbin {0}/bin/x86_64-conda-linux-gnu-g++".format(PREFIX),
            "-std=c++20 -I. -fatbin -o $@.fatbin $(location {})".format(src),
        ] + ["-gencode " + target for target in _TARGETS] + [
            "&& {}/bin/bin2c --const --type longlong --name {} $@.fatbin >$@".format(PREFIX, symbol),
        ]),
    )
