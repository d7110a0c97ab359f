"""Daemons to watch, and ways to watch them."""

import json
import re
import urllib.request

import pytest

from conftest import FAKE_DRIVER, free_address

HOST = "--platform", "host"
TENANTS = """
platform = "host"
metrics = "{metrics}"

[tenants.red]
folder = "red"
devices = [1]
device-memory = "8MiB"
buffers = 10

[tenants.blue]
folder = "blue"
"""


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=20) as page:
        return page.read().decode()


class Scrape:
    def __init__(self, address):
        self.text = fetch(f"http://{address}/metrics")
        self.samples = [
            (name, dict(re.findall(r'(\w+)="([^"]*)"', labels)), float(value))
            for name, labels, value in re.findall(r"^peercopy_(\w+)(\S*) (\S+)$", self.text, re.M)
        ]

    def __call__(self, name, **labels):
        """The sum of the samples with these labels, of which there must be some."""
        values = [v for n, has, v in self.samples if n == name and labels.items() <= has.items()]
        assert values, self.text
        return sum(values)


@pytest.fixture
def address():
    return free_address()


@pytest.fixture
def shared(start, folder, address):
    (folder / "config.toml").write_text(TENANTS.format(metrics=address))
    return start("--config", folder / "config.toml")


@pytest.fixture
def faulty(start, folder, address):
    """A daemon whose driver has the fault that a file in `folder` names."""
    return start("--metrics", address, env={**FAKE_DRIVER, "FAKE_CUDA_FAULTS": str(folder)})


def socket_of(folder, tenant):
    return "--endpoint", f"unix:{folder}/{tenant}/peercopy.sock"


def top(daemon, *flags):
    return daemon.json(*flags, "top", "--interval", 0.01)


def by(key, items):
    return {item[key]: item for item in items}


def doctor(daemon, *flags, code=0):
    """What is amiss, by check."""
    report = json.loads(daemon.run("--json", *flags, "doctor", code=code).stdout)
    assert report["healthy"] == (code == 0)
    assert all(bool(f["fix"]) == (f["level"] != "ok") for f in report["findings"])
    return by("check", [f for f in report["findings"] if f["level"] != "ok"])
