#!/usr/bin/env python3
"""Fails if a test was skipped that tests/allowed-skips.txt does not excuse.

Usage: scripts/check-skips.py REPORT...   the JUnit files that `make test` leaves in build/reports
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

ALLOWED = Path(__file__).parents[1] / "tests" / "allowed-skips.txt"
# One of CTest's tests may be many of GoogleTest's or pytest's, and passes though some are skipped.
INNER_SKIP = re.compile(r"^(?:\[  SKIPPED \] (\S+).* \(\d+ ms\)|SKIPPED \[\d+\] (.*))$", re.M)


def skips_in(report: str) -> Iterator[str]:
    for test in ElementTree.parse(report).iter("testcase"):
        output = test.findtext("system-out", "")
        inner = [(google or python).rstrip(",") for google, python in INNER_SKIP.findall(output)]
        if test.get("status") in ("notrun", "disabled") and not inner:
            yield test.attrib["name"]
        yield from inner


def main(reports: list[str]) -> int:
    lines = ALLOWED.read_text().splitlines()
    excuses = [re.compile(line) for line in lines if line and not line.startswith("#")]
    skips = sorted({skip for report in reports for skip in skips_in(report)})
    unexcused = [skip for skip in skips if not any(excuse.search(skip) for excuse in excuses)]
    for skip in skips:
        print("NOT ALLOWED:" if skip in unexcused else "skipped:", skip)
    return 1 if unexcused else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
