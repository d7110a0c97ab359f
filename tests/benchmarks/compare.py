#!/usr/bin/env python3
"""Times peercopy beside its alternatives on a GPU, and prints the ratios.

Run it as tests/compare.py in the folder that `./dev package --tests` makes.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

Timer = Callable[[], float]


@dataclass
class Case:
    size: int
    ours: Timer
    others: dict[str, Timer]


def output(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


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
    def bench(name: str, size: int, *flags: str) -> Timer:
        def seconds() -> float:
            command = [HERE / "../bin/peercopy", "--endpoint", daemon, "--json", "bench"]
            result = json.loads(output(*command, f"{name}-{size}", *flags))["results"][0]
            value = float(result["value"])
            return value / 1e6 if result["unit"] == "us" else size / value / 1e9

        return seconds

    def baseline(name: str, size: int, endpoint: str = daemon) -> Timer:
        return lambda: float(output(HERE / "baselines", name, size, endpoint))

    def staged(size: int) -> Case:
        others = {
            "whole download, then whole upload": baseline("sequential", size),
            "driver, pipelined in process": baseline("pipelined", size),
        }
        return Case(size, bench("staged", size), others)

    return {
        "staged-1GiB": staged(GIB),
        "staged-16MiB": staged(16 * MIB),
        "direct-1GiB": Case(
            GIB, bench("direct", GIB), {"driver, in process": baseline("direct", GIB)}
        ),
        "grpc-4KiB": Case(
            4 * KIB,
            baseline("stock-copy", 4 * KIB),
            {"empty call to a default server": baseline("empty-call", 0, empty_server)},
        ),
    }


def figure(size: int, seconds: float) -> str:
    return f"{seconds * 1e6:.1f} us" if size <= MIB else f"{size / seconds / 1e9:.1f} GB/s"


def report(name: str, case: Case, rounds: int) -> None:
    # Taking turns spreads the machine's drift over all of them.
    timers = [case.ours, *case.others.values()]
    runs = [[timer() for timer in timers] for _ in range(rounds)]
    ours, *others = (statistics.median(column) for column in zip(*runs, strict=True))
    for other, seconds in zip(case.others, others, strict=True):
        cells = [name, figure(case.size, ours), other, figure(case.size, seconds)]
        print(f"| {' | '.join(cells)} | {seconds / ours:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="by default, all")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        ours, empty = Path(folder, "daemon"), Path(folder, "empty")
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
