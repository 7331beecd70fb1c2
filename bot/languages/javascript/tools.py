"""How each JavaScript runner is called, and how its results are read."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from shlex import quote
from typing import Any

from bot.core import shell
from bot.languages.javascript.scripts import RunnerCall, manifest
from bot.suites.cases import Case, NoEvidence, Status, clip
from bot.suites.execution import Execution
from bot.suites.junit import read_report
from bot.suites.project import dig

Collects = Callable[[str], bool]

COVERAGE_TOOLS = ("c8", "nyc")
_HELPERS = Path(__file__).with_name("helpers")
_STATUS = {"passed": Status.PASSED, "failed": Status.FAILED, "listed": Status.LISTED}
_NO_FILES = {"mocha": "No test files found", "ava": "t find any files to test", "bun": "No tests found"}
_BUN_OUTSIDE_TESTS = "(unhandled error)"
_BUN_LOAD_ERROR = re.compile(
    r"(?m)^(?:::group::)?(.+):\n\n# Unhandled error between tests\n-+\n((?:(?!-+$).*\n){0,40})"
)
_BAIL = ("--bail", "-b")
_WATCHING = ("--watch", "--watchAll", "--ui")
_NODE_VALUED = (
    *("--import", "--require", "-r", "--loader", "--experimental-loader", "--env-file", "--conditions", "-C"),
    *("--test-name-pattern", "--test-skip-pattern", "--test-concurrency", "--test-timeout", "--test-shard"),
    *("--test-coverage-include", "--test-coverage-exclude", "--test-global-setup", "--test-isolation", "--tsconfig"),
)


def _escaped(text: str) -> str:
    return re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", text)


def _local_files(execution: Execution) -> list[str]:
    return [execution.project.local(file) or file for file in execution.selected_files() or ()]


def _name_filter(execution: Execution, call: RunnerCall) -> list[str]:
    titles = execution.selected_tests()
    if not titles or len(titles) > 200 or call.has("-t", "--testNamePattern"):
        return []
    names = "|".join(map(_escaped, titles)).replace(" ", " (> )?")  # From version 5, vitest joins titles with " > ".
    return [quote(f"--testNamePattern=^ ?({names})$")]


def _without_bail(call: RunnerCall) -> RunnerCall:
    """Remove `--bail`, with the count that may follow it."""
    kept = (word for last, word in pairwise(["", *call.arguments]) if not (last in _BAIL and word.isdigit()))
    return replace(call, arguments=tuple(kept)).without(*_BAIL)


def _jest_words(execution: Execution, call: RunnerCall, _: Collects) -> list[str]:
    own = _without_bail(call).without(*_WATCHING, "--json", "--passWithNoTests", valued=["--outputFile"])
    flags = ["--json", f"--outputFile={quote(execution.scratch('report.json'))}", "--bail=0", "--passWithNoTests"]
    if execution.selection or execution.cover:
        own = own.without("--coverage", "--collectCoverage", valued=["--coverageDirectory", "--coverageThreshold"])
        flags += [f"--coverage={str(bool(execution.cover)).lower()}", "--coverageThreshold={}"]
    if execution.cover:
        flags += ["--coverageReporters=lcovonly", f"--coverageDirectory={quote(execution.scratch('coverage'))}"]
    files = [quote(f"{_escaped(file)}$") for file in _local_files(execution)]
    return [*own.program, *files, *own.arguments, *_jest_workers(execution, own), *_name_filter(execution, own), *flags]


def _jest_workers(execution: Execution, call: RunnerCall) -> list[str]:
    """Use workers. In jest's own process, code that reads `process.argv` would take our flags for its own."""
    version = str(manifest(execution.read, "node_modules/jest/package.json").get("version") or "29")
    chosen = call.has("-i", "--runInBand", "-w", "--maxWorkers", "--workerIdleMemoryLimit")
    if chosen or int(version.partition(".")[0]) < 29:
        return []
    return [f"--maxWorkers={max(2, (os.cpu_count() or 1) - 1)}", "--workerIdleMemoryLimit=4GB"]


def _vitest_words(execution: Execution, call: RunnerCall, _: Collects) -> list[str]:
    own = _without_bail(call).without(
        *(*_WATCHING, "-w", "run", "watch", "dev", "--run", "--passWithNoTests"),
        valued=["--reporter", "--outputFile", "--outputFile.json"],
    )
    report = f"--outputFile.json={quote(execution.scratch('report.json'))}"
    flags = ["--reporter=default", "--reporter=json", report, "--bail=0", "--passWithNoTests"]
    if execution.selection or execution.cover:
        own = replace(own, arguments=tuple(word for word in own.arguments if not word.startswith("--coverage")))
        flags += _vitest_coverage(execution)
    files = map(quote, _local_files(execution))
    return [*own.program, "run", *files, *own.arguments, *_name_filter(execution, own), *flags]


def _vitest_coverage(execution: Execution) -> list[str]:
    package = manifest(execution.read)
    providers = [name for name in ("v8", "istanbul") if dig(package, "devDependencies", f"@vitest/coverage-{name}")]
    if not (execution.cover and providers):
        return ["--coverage.enabled=false"]
    folder = execution.scratch("coverage")
    options = ["enabled", f"provider={providers[0]}", "reporter=lcovonly", f"reportsDirectory={folder}"]
    options += [f"thresholds.{kind}=0" for kind in ("lines", "functions", "branches", "statements")]
    return [quote(f"--coverage.{option}") for option in options]


def _mocha_words(execution: Execution, call: RunnerCall, _: Collects) -> list[str]:
    own = call.without(
        *("--watch", "-w", "--bail", "-b", "--parallel", "-p"),
        valued=["--reporter", "-R", "--reporter-option", "--reporter-options", "-O"],
    )
    files, tests = execution.selected_files(), execution.selected_tests()
    execution.add_helpers(
        _HELPERS / "mocha_reporter.cjs",
        _HELPERS / "pace.cjs",
        tree=str(execution.inside.tree),
        files=files,
        tests=tests,
        seconds_left=execution.seconds_to_stop,
        # Coverage may have a threshold, which no part can reach.
        runs_whole=not execution.grace
        or (files is None and any(shell.program(word) in COVERAGE_TOOLS for word in call.program)),
    )
    flags = ["--reporter", quote(execution.scratch("mocha_reporter.cjs")), "--no-bail", "--no-parallel", "--exit"]
    return [*own.program, *own.arguments, *flags]


def _node_words(execution: Execution, call: RunnerCall, collects: Collects) -> list[str]:
    own = call.without("--watch", valued=["--test-reporter", "--test-reporter-destination"])
    execution.add_helpers(_HELPERS / "node_reporter.mjs")
    reporters = {"spec": "stdout", execution.scratch("node_reporter.mjs"): execution.scratch("report.json")}
    # Older releases refuse flags that they do not know.
    flags = [f"$(node --help | grep -q -e --test-timeout && echo --test-timeout={int(execution.test_timeout * 1000)})"]
    words = list(own.arguments)
    if execution.selection or execution.cover:
        words = [word for word in words if not re.match(r"--test-coverage-(lines|branches|functions)=", word)]
    if execution.cover:
        execution.write_scratch("coverage/lcov.info")
        reporters["lcov"] = execution.scratch("coverage/lcov.info")
        flags.append("--experimental-test-coverage")
    for reporter, destination in reporters.items():
        flags += [quote(f"--test-reporter={reporter}"), quote(f"--test-reporter-destination={destination}")]
    # A case's file is where `test()` was called, which may be a helper.
    if (files := execution.selected_files()) and all(map(collects, files)):
        words = [word for last, word in pairwise(["", *words]) if word.startswith("-") or last in _NODE_VALUED]
        words += [quote(f"./{file}") for file in _local_files(execution)]
    return [*own.program, *flags, *words]


def _ava_words(execution: Execution, call: RunnerCall, _: Collects) -> list[str]:
    own = call.without("--watch", "-w", "--fail-fast", "--tap", "-t")
    execution.add_helpers(_HELPERS / "ava_reporter.cjs")
    *wrappers, ava = own.program
    # After the script's own variables, which may set it too.
    start = next((i for i, word in enumerate(wrappers) if word != "cross-env" and "=" not in word), len(wrappers))
    preload = 'NODE_OPTIONS="$NODE_OPTIONS"' + quote(f' --require "{execution.scratch("ava_reporter.cjs")}"')
    program = [*(word for word in wrappers[:start] if word != "cross-env"), preload, *wrappers[start:], ava]
    return [*program, *map(quote, _local_files(execution)), "--no-fail-fast", *own.arguments]


def _tape_words(execution: Execution, call: RunnerCall, collects: Collects) -> list[str]:
    files, collected = execution.selected_files(), list(filter(collects, execution.files))
    execution.add_helpers(
        _HELPERS / "tape_reporter.cjs", tree=str(execution.inside.tree), files=files, collected=collected
    )
    return [*call.program, "-r", quote(execution.scratch("tape_reporter.cjs")), *call.arguments]


def _bun_words(execution: Execution, call: RunnerCall, _: Collects) -> list[str]:
    own = _without_bail(call).without("--watch", valued=["--reporter", "--reporter-outfile"])
    flags = ["--reporter=junit", f"--reporter-outfile={quote(execution.scratch('report.xml'))}"]
    if execution.cover:
        own = own.without(valued=["--coverage-reporter", "--coverage-dir"])
        flags += ["--coverage", "--coverage-reporter=lcov", f"--coverage-dir={quote(execution.scratch('coverage'))}"]
    return [*own.program, *(quote(f"./{file}") for file in _local_files(execution)), *own.arguments, *flags]


COMMANDS = {
    "jest": _jest_words,
    "vitest": _vitest_words,
    "mocha": _mocha_words,
    "node": _node_words,
    "ava": _ava_words,
    "tape": _tape_words,
    "bun": _bun_words,
}


def read_cases(execution: Execution, runner: str) -> list[Case] | None:
    """Read jest's JSON format, which vitest and our reporters write as well. None if the tool found no tests."""
    content = execution.scratch_bytes("report.xml" if runner == "bun" else "report.json")
    if content is None and runner in _NO_FILES and _NO_FILES[runner] in execution.output:
        return None
    report = (
        _from_bun(content, execution.output) if content and runner == "bun" else execution.scratch_json("report.json")
    )
    if report.get("wasInterrupted"):
        raise NoEvidence("The run was cut short, so its report is partial.")
    results = sorted(report["testResults"], key=lambda result: result["name"])
    wanted = set(execution.selected_tests())
    pending = {_selector(test) for each in results for test in each["assertionResults"] if test["status"] == "pending"}
    if runner == "vitest" and (pending & wanted if wanted else pending):
        raise NoEvidence("The run ended before all of its tests had run, so its report is partial.")
    separator = " > " if runner == "vitest" else "::"
    cases = [case for result in results for case in _file_cases(execution, result, separator)]
    if runner in ("mocha", "node", "ava", "tape"):  # Our reporters see failures that the runner's exit code leaves out.
        execution.record_failures(cases)
    if runner == "mocha":
        execution.record_pace(is_late=bool(report.get("isLate")), may_split=bool(report.get("maySplit")))
    if wanted:  # The others are reported as skipped.
        return [case for case in cases if case.status != Status.SKIPPED or case.selector in wanted]
    return cases


def _from_bun(content: bytes, output: str) -> dict[str, Any]:
    """Turn Bun's JUnit into jest's format. A class name lists the suites from the inside out."""
    results: dict[str, dict[str, Any]] = {}
    for entry in read_report(content):
        result = results.setdefault(entry.file, {"name": entry.file, "status": "passed", "assertionResults": []})
        if entry.name == _BUN_OUTSIDE_TESTS and entry.outcome == "failed":
            result.update(status="failed", message=entry.message)
            continue
        test = {
            "title": entry.name,
            "ancestorTitles": re.split(" > | &gt; ", entry.classname)[::-1],
            "status": "failed" if entry.outcome == "errored" else entry.outcome,
            "failureMessages": [entry.message],
            "invocations": 1 + entry.passed_on_rerun,
        }
        result["assertionResults"].append(test)
    for file, message in _BUN_LOAD_ERROR.findall(output):  # Its report leaves some out.
        results.setdefault(file, {"name": file, "status": "failed", "message": message, "assertionResults": []})
    return {"testResults": results.values()}


def _selector(test: dict[str, Any]) -> str:
    return " ".join([*filter(None, test["ancestorTitles"]), test["title"]])


def _file_cases(execution: Execution, result: dict[str, Any], separator: str) -> Iterator[Case]:
    file = execution.tree_path(result["name"])
    label = (file and execution.project.local(file)) or file or str(result["name"])
    statuses = set()
    for test in result["assertionResults"]:
        titles = [*filter(None, test["ancestorTitles"]), test["title"]]
        status = _STATUS.get(test["status"], Status.SKIPPED)
        statuses.add(status)
        message = clip("\n".join(filter(None, test.get("failureMessages") or ())))
        retried = status == Status.PASSED and (bool(message) or (test.get("invocations") or 1) > 1)
        name = f"{label}::{separator.join(titles)}" if any(titles) else label
        yield Case(name, status, message, file, False, retried, _selector(test), seconds=float(test.get("seconds", 0)))
    if result["status"] == "failed" and Status.FAILED not in statuses:
        message = clip(result.get("message") or "The file failed outside its tests.")
        yield Case(label, Status.FAILED, message, file, load_error=Status.PASSED not in statuses)
