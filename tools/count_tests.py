"""Prints `N passed, N failed, N skipped` for Bazel's build event files and JUnit .xml files."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def report_outcomes(path: str) -> Iterator[str]:
    for case in ElementTree.parse(path).iter("testcase"):
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            yield "failed"
        elif "skipped" in tags:
            print(f"skipped: {case.get('classname')}.{case.get('name')}")
            yield "skipped"
        else:
            yield "passed"


def case_outcomes(result: dict[str, Any]) -> Iterator[str]:
    for output in result.get("testActionOutput", []):
        if output["name"] == "test.xml":
            yield from report_outcomes(unquote(urlparse(output["uri"]).path))


def count(event: dict[str, Any]) -> Counter[str]:
    counts: Counter[str] = Counter()
    if result := event.get("testResult"):
        counts.update(case_outcomes(result))
        # A crash or a leak can fail a program whose cases all passed.
        if result["status"] != "PASSED":
            counts["failed"] = max(counts["failed"], 1)
    elif event.get("finished", {}).get("exitCode", {}).get("code", 0) not in (0, 3):
        # 3 means that tests failed; anything else, that the build did.
        counts["failed"] = 1
    return counts


def main() -> int:
    total: Counter[str] = Counter()
    for path in sys.argv[1:]:
        if path.endswith(".xml"):
            total.update(report_outcomes(path))
            continue
        for line in Path(path).read_text().splitlines():
            total += count(json.loads(line))
    print(f"{total['skipped']} skipped")
    print(f"{total['passed']} passed, {total['failed']} failed")
    return 1 if total["failed"] or not total["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
