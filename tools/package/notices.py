"""Prints the licences of the build environment's packages that are shipped.

usage: notices.py ENVIRONMENT LIBRARIES
"""

import json
import sys
from pathlib import Path

# These are compiled in, or copied from a sysroot, so no library's name tells of them.
UNSEEN = {
    "cli11",
    "dlpack",
    "eigen",
    "indicators",
    "nanobind",
    "nlohmann_json",
    "sysroot_linux-64",
    "tomlplusplus",
}


def main() -> None:
    environment, libraries = map(Path, sys.argv[1:])
    shipped = {f"lib/{path.name}" for path in libraries.iterdir()}
    print("peercopy includes parts of these conda-forge packages.")
    for record in sorted(environment.glob("conda-meta/*.json")):
        package = json.loads(record.read_bytes())
        if package["name"] not in UNSEEN and shipped.isdisjoint(package["files"]):
            continue
        print(f"\n==== {package['name']} {package['version']}: {package['license']} ====\n")
        # Only the package cache has the texts.
        for text in sorted(Path(package["extracted_package_dir"]).glob("info/licenses/**/*")):
            if text.is_file():
                print(text.read_text(errors="replace"))


if __name__ == "__main__":
    main()
