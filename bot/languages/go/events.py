"""Reads the events of `go test -json`."""

import json
import re
from dataclasses import dataclass, field

from bot.suites.protocol import Status

_ENDINGS = {"pass": Status.PASSED, "skip": Status.SKIPPED, "fail": Status.FAILED}


@dataclass
class Test:
    status: Status | None = None
    paused: bool = False
    unsteady: bool = False
    seconds: float = 0
    output: list[str] = field(default_factory=list)


@dataclass
class Package:
    status: Status | None = None
    tests: dict[str, Test] = field(default_factory=dict)
    output: list[str] = field(default_factory=list)
    timed_out: bool = False
    closed: bool = False
    completed: bool = False  # The test program came to its own last line, so no panic or exit cut it short.

    def running(self) -> list[str]:
        return [name for name, test in self.tests.items() if test.status is None and not test.paused]


def read_events(text: str) -> tuple[dict[str, Package], str]:
    """The packages by import path, and the output as `go test` would have printed it."""
    packages: dict[str, Package] = {}
    builds: dict[str, list[str]] = {}
    printed = []
    for line in filter(None, text.split("\n")):
        event = json.loads(line) if line.startswith("{") else {"Output": f"{line}\n"}
        output = event.get("Output", "")
        if not re.match(r"\s*(=== |--- PASS)", output):
            printed.append(output)
        if "Package" in event:
            package = packages.setdefault(event["Package"], Package())
            package.output += builds.get(event.get("FailedBuild", ""), [])
            _note(package, event)
        elif "ImportPath" in event:
            builds.setdefault(event["ImportPath"], []).append(output)
        elif unbuilt := re.match(r"FAIL\s+(\S+) \[(build|setup) failed\]", output):  # Before Go 1.24.
            packages.setdefault(unbuilt[1], Package()).status = Status.FAILED
    return packages, "".join(printed)


def _note(package: Package, event: dict[str, str]) -> None:
    action, output = event["Action"], event.get("Output", "")
    package.timed_out |= output.startswith("panic: test timed out")
    # After a test that exits, Go gives the package's own result the name of that test.
    package.closed |= bool(re.match(rf"(ok  |FAIL)\t{re.escape(event['Package'])}\s", output))
    if "Test" not in event or package.closed:
        package.status = _ENDINGS.get(action, package.status)
        package.completed |= output in ("PASS\n", "FAIL\n")
        package.output.append(output)
        return
    test = package.tests.setdefault(event["Test"], Test())
    if action in _ENDINGS:
        test.unsteady |= test.status not in (None, _ENDINGS[action])  # Under `-count`.
        test.status, test.seconds = _ENDINGS[action], float(event.get("Elapsed", 0))
    elif action in ("pause", "cont"):
        test.paused = action == "pause"
    elif not output.startswith("=== "):
        test.output.append(output)
