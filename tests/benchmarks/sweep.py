#!/usr/bin/env python3
"""Times every route at sizes that nothing was tuned to, and plots speed against size.

Run it as tests/sweep.py in the folder that `./dev package --tests` makes, with a daemon running.
"""

import argparse
import importlib.util
import json

from compare import HERE, output, script_seconds

ROUTES = {
    "direct": "local or peer",
    "staged": "staged",
    "upload": "host, up",
    "download": "host, down",
}


def measure(kind: str, size: int) -> float:
    """In GB/s."""
    if kind.startswith("python-"):
        return size / script_seconds(kind, size) / 1e9
    result = json.loads(output(HERE / "../bin/peercopy", "--json", "bench", f"{kind}-{size}"))
    value, unit = (result["results"][0][key] for key in ("value", "unit"))
    return float(size / value / 1e3 if unit == "us" else value)


def plot(sizes: list[int], speeds: dict[str, list[float]], path: str) -> None:
    from matplotlib import pyplot

    pyplot.rcParams["svg.fonttype"] = "none"
    _, axes = pyplot.subplots(figsize=(8, 4.5), layout="constrained")
    for kind, row in speeds.items():
        axes.loglog(sizes, row, marker=".", label=ROUTES.get(kind, kind))
    axes.set(xlabel="bytes", ylabel="GB/s")
    axes.grid(alpha=0.3)
    axes.legend()
    pyplot.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "kinds",
        nargs="*",
        metavar="KIND",
        help="of `peercopy bench`, or python-write or python-read; by default, the routes",
    )
    parser.add_argument("--largest", type=int, default=1 << 31, metavar="BYTES")
    parser.add_argument("--plot", metavar="FILE", help="needs Matplotlib")
    arguments = parser.parse_args()
    if arguments.plot and not importlib.util.find_spec("matplotlib"):
        parser.error("--plot needs Matplotlib")
    sizes = [
        size
        for size in (1, 999, *(5**power + 2 for power in range(6, 15)), 1 << 34)
        if size <= arguments.largest
    ]
    print(f"{'GB/s':12}", *(f"{size:>10}" for size in sizes))
    speeds = {}
    for kind in arguments.kinds or ROUTES:
        speeds[kind] = [measure(kind, size) for size in sizes]
        print(f"{kind:12}", *(f"{speed:10.4g}" for speed in speeds[kind]), flush=True)
    if arguments.plot:
        plot(sizes, speeds, arguments.plot)


if __name__ == "__main__":
    main()
