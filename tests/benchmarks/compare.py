#!/usr/bin/env python3
"""Times peercopy beside its alternatives on a GPU, and prints the ratios.

Run it as tests/compare.py in the folder that `./dev package --tests` makes. An alternative that is
not installed (ucx_perftest, PyTorch, safetensors, PyArrow, NIXL) is reported as such.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

NOT_INSTALLED = 77

Timer = Callable[[], float]


@dataclass
class Case:
    """Timers give the seconds that `size` bytes take, or one copy where the unit is a rate."""

    unit: str
    size: int
    ours: Timer
    others: dict[str, Timer]

    def figure(self, seconds: float) -> str:
        if self.unit == "copies/s":
            return f"{1 / seconds:,.0f} copies/s"
        value = seconds * 1e6 if self.unit == "us" else self.size / seconds / 1e9
        return f"{value:,.1f} {self.unit}"


def output(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def script_seconds(name: str, size: int, script: str = "alternatives.py") -> float:
    # Some libraries log to standard output.
    return float(output(sys.executable, HERE / script, name, size).splitlines()[-1])


@contextmanager
def serving(socket: Path, *command: object) -> Iterator[str]:
    with subprocess.Popen([str(word) for word in command]) as server:
        try:
            while not socket.exists():
                if server.poll() is not None:
                    raise SystemExit(f"{command[0]} did not start")
                time.sleep(0.05)
            yield f"unix:{socket}"
        finally:
            server.terminate()


def make_cases(daemon: str, empty_server: str) -> dict[str, Case]:
    def bench(name: str, size: int) -> Timer:
        def seconds() -> float:
            command = HERE / "../bin/peercopy", "--json", "bench", f"{name}-{size}"
            result = json.loads(output(*command))["results"][0]
            print(f"{result['case']}: {result['detail']}", file=sys.stderr)
            value = float(result["value"])
            return {"us": value / 1e6, "GB/s": size / value / 1e9, "copies/s": 1 / value}[
                result["unit"]
            ]

        return seconds

    def baseline(name: str, size: int, endpoint: str = daemon) -> Timer:
        return lambda: float(output(HERE / "baselines", name, size, endpoint))

    def script(name: str, size: int) -> Timer:
        return partial(script_seconds, name, size)

    def case(
        name: str, size: int, others: Mapping[str, Callable[[int], Timer]], unit: str = "GB/s"
    ) -> Case:
        return Case(
            unit, size, bench(name, size), {label: make(size) for label, make in others.items()}
        )

    def call(name: str, size: int, others: dict[str, Timer]) -> Case:
        return Case("GB/s", size, partial(script_seconds, name, size, "calls.py"), others)

    in_process = {"driver, in process": partial(baseline, "direct")}
    ucx = {"UCX get, CUDA IPC reads on": partial(script, "ucx-ipc-get")}
    staging = {
        "whole download, then whole upload": partial(baseline, "sequential"),
        "driver, pipelined in process": partial(baseline, "pipelined"),
    }
    small = 4 * KIB

    def scatter(way: str) -> Case:
        others = {
            "`cuMemcpyBatchAsync`": partial(baseline, f"batch-{way}"),
            "one gather in process, no checks": partial(baseline, f"gather-{way}"),
        }
        if way == "d2d":
            others["NIXL"] = partial(script, "nixl-scatter")
        return case(f"scatter-{way}", small, others)

    def while_computing(size: int) -> Timer:
        def seconds() -> float:
            command = [str(HERE / "baselines"), "compute", "0", daemon]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as computer:
                try:
                    assert computer.stdout and computer.stdout.readline()
                    return baseline("direct", size)()
                finally:
                    computer.kill()

        return seconds

    return {
        "staged-1GiB": case(
            "staged", GIB, {**staging, "PyTorch `.cpu().cuda()`": partial(script, "torch-staged")}
        ),
        "staged-16MiB": case("staged", 16 * MIB, staging),
        "direct-1GiB": case("direct", GIB, {**in_process, **ucx}),
        "grpc-4KiB": Case(
            "us",
            small,
            baseline("stock-copy", small),
            {"empty call to a default server": baseline("empty-call", 0, empty_server)},
        ),
        "ring-4KiB": case(
            "ring",
            small,
            {"UCX get, default settings": partial(script, "ucx-get"), **ucx, **in_process},
            "us",
        ),
        "python-4KiB": Case(
            "us",
            small,
            script("python-copy", small),
            {"the same from C++": bench("ring", small), "NIXL": script("nixl-one", small)},
        ),
        "ring-rate": case("ring-rate", small, {"UCX put": partial(script, "ucx-put")}, "copies/s"),
        **{f"scatter-{way}": scatter(way) for way in ("d2d", "h2d", "d2h")},
        "busy-1MiB": case("busy", MIB, {"`cuMemcpyAsync`": while_computing}, "us"),
        "behind-bulk": case(
            "behind-bulk", 64 * KIB, {"a second stream": partial(baseline, "second-stream")}, "us"
        ),
        "grpc-write": case("grpc-write", GIB, {"Arrow Flight": partial(script, "flight-write")}),
        "grpc-read": case("grpc-read", GIB, {"Arrow Flight": partial(script, "flight-read")}),
        "file-to-gpu": case(
            "file-to-gpu", 4 * GIB, {"safetensors `load_file`": partial(script, "safetensors")}
        ),
        "load": call("load", 4 * GIB, {"safetensors `load_file`": script("safetensors", 4 * GIB)}),
        "restore": call("restore", 4 * GIB, {"a plain upload": bench("upload", 4 * GIB)}),
        "remote-copy": call("remote", GIB, {"Arrow Flight": script("flight-write", GIB)}),
        **{name: call(name, GIB, {}) for name in ("remote-pull", "remote-tls")},
        "remote-batch": call("remote-batch", 128 * MIB, {}),
        "remote-4KiB": Case("us", small, partial(script_seconds, "remote", small, "calls.py"), {}),
        "map-16GiB": case("map", 16 * GIB, {}, "us"),
    }


def report(name: str, case: Case, rounds: int) -> None:
    timers = {"peercopy": case.ours, **case.others}
    runs: dict[str, list[float]] = {label: [] for label in timers}
    # Taking turns spreads the machine's drift over all of them.
    for _ in range(rounds):
        for label, timer in timers.items():
            try:
                runs[label].append(timer())
            except subprocess.CalledProcessError as error:
                if error.returncode != NOT_INSTALLED:
                    raise
    medians = {label: statistics.median(times) for label, times in runs.items() if times}
    ours = medians.get("peercopy")
    for other in case.others or [""]:
        theirs = medians.get(other)
        cells = [
            f"`{name}`",
            case.figure(ours) if ours else "not installed",
            other,
            case.figure(theirs) if theirs else other and "not installed",
            f"{theirs / ours:.2f}" if ours and theirs else "",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="by default, all")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        ours, empty = Path(folder, "daemon"), Path(folder, "empty")
        with zipfile.ZipFile(next(HERE.parent.parent.glob("peercopy-*.whl"))) as wheel:
            wheel.extractall(folder)
        os.environ["PYTHONPATH"] = os.pathsep.join([folder, os.environ.get("PYTHONPATH", "")])
        os.environ["PEERCOPY_ENDPOINT"] = f"unix:{ours}"
        with (
            serving(
                ours, HERE / "../bin/peercopyd", "--platform", "cuda", "--socket", ours
            ) as daemon,
            serving(empty, HERE / "baselines", "serve-empty", 0, f"unix:{empty}") as empty_server,
        ):
            cases = make_cases(daemon, empty_server)
            if unknown := set(arguments.cases) - set(cases):
                parser.error(f"{', '.join(unknown)}: the cases are {', '.join(cases)}")
            print("| Case | peercopy | Compared with | Its figure | Speed ratio |")
            print("|---" * 5 + "|")
            for name in arguments.cases or cases:
                report(name, cases[name], arguments.rounds)


if __name__ == "__main__":
    main()
