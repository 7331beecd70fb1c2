"""How each JavaScript runner is called, and how its results are read."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from shlex import quote
from typing import Any

from bot.languages.javascript.scripts import Invocation, manifest
from bot.suites.call import Call
from bot.suites.cases import NoEvidence, clip
from bot.suites.project import dig
from bot.suites.protocol import Case, Status

Collects = Callable[[str], bool]

_STATUS = {"passed": Status.PASSED, "failed": Status.FAILED}
_WATCHING = ("--watch", "--watchAll", "--ui")
_NODE_VALUED = (
    *("--import", "--require", "-r", "--loader", "--experimental-loader", "--env-file", "--conditions", "-C"),
    *("--test-name-pattern", "--test-skip-pattern", "--test-concurrency", "--test-timeout", "--test-shard"),
    *("--test-coverage-include", "--test-coverage-exclude", "--test-global-setup", "--test-isolation", "--tsconfig"),
)


@dataclass(frozen=True)
class Tool:
    words: Callable[[Call, Invocation, Collects], list[str]]
    read: Callable[[Call], list[Case]]


def _escaped(text: str) -> str:
    return re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", text)


def _local_files(call: Call) -> list[str]:
    return [call.project.local(file) or file for file in call.selected_files() or ()]


def _name_filter(call: Call, invocation: Invocation) -> list[str]:
    titles = call.single_tests()
    if not titles or len(titles) > 200 or invocation.has("-t", "--testNamePattern"):
        return []
    return [quote(f"--testNamePattern=^ ?({'|'.join(map(_escaped, titles))})$")]


def _without_bail(invocation: Invocation) -> Invocation:
    """Its count is optional."""
    words = invocation.arguments
    counts = {i + 1 for i, word in enumerate(words[:-1]) if word in ("--bail", "-b") and words[i + 1].isdigit()}
    return replace(invocation, arguments=tuple(w for i, w in enumerate(words) if i not in counts)).without(
        "--bail", "-b"
    )


def _jest_words(call: Call, invocation: Invocation, _: Collects) -> list[str]:
    own = _without_bail(invocation).without(*_WATCHING, "--json", "--passWithNoTests", valued=["--outputFile"])
    flags = ["--json", f"--outputFile={quote(call.scratch('report.json'))}", "--bail=0", "--passWithNoTests"]
    if call.selection or call.cover:
        own = own.without("--coverage", "--collectCoverage", valued=["--coverageDirectory", "--coverageThreshold"])
        flags += [f"--coverage={str(bool(call.cover)).lower()}", "--coverageThreshold={}"]
    if call.cover:
        flags += ["--coverageReporters=lcovonly", f"--coverageDirectory={quote(call.scratch('coverage'))}"]
    files = [quote(f"{_escaped(file)}$") for file in _local_files(call)]
    return [*own.program, *files, *own.arguments, *_jest_workers(call, own), *_name_filter(call, own), *flags]


def _jest_workers(call: Call, invocation: Invocation) -> list[str]:
    """In jest's own process, code that reads `process.argv` would take our flags for its own."""
    version = str(dig(manifest(call.read("node_modules/jest/package.json")), "version") or "29")
    chosen = invocation.has("-i", "--runInBand", "-w", "--maxWorkers", "--workerIdleMemoryLimit")
    if chosen or int(version.partition(".")[0]) < 29:
        return []
    return [f"--maxWorkers={max(2, (os.cpu_count() or 1) - 1)}", "--workerIdleMemoryLimit=4GB"]


def _vitest_words(call: Call, invocation: Invocation, _: Collects) -> list[str]:
    own = _without_bail(invocation).without(
        *(*_WATCHING, "-w", "run", "watch", "dev", "--run", "--passWithNoTests"),
        valued=["--reporter", "--outputFile", "--outputFile.json"],
    )
    report = f"--outputFile.json={quote(call.scratch('report.json'))}"
    flags = ["--reporter=default", "--reporter=json", report, "--bail=0", "--passWithNoTests"]
    if call.selection or call.cover:
        own = replace(own, arguments=tuple(word for word in own.arguments if not word.startswith("--coverage")))
        flags += _vitest_coverage(call)
    return [*own.program, "run", *map(quote, _local_files(call)), *own.arguments, *_name_filter(call, own), *flags]


def _vitest_coverage(call: Call) -> list[str]:
    package = manifest(call.read("package.json"))
    providers = [name for name in ("v8", "istanbul") if dig(package, "devDependencies", f"@vitest/coverage-{name}")]
    if not (call.cover and providers):
        return ["--coverage.enabled=false"]
    options = [
        "enabled",
        f"provider={providers[0]}",
        "reporter=lcovonly",
        f"reportsDirectory={call.scratch('coverage')}",
    ]
    options += [f"thresholds.{kind}=0" for kind in ("lines", "functions", "branches", "statements")]
    return [quote(f"--coverage.{option}") for option in options]


def _mocha_words(call: Call, invocation: Invocation, _: Collects) -> list[str]:
    own = invocation.without(
        *("--watch", "-w", "--bail", "-b", "--parallel", "-p"),
        valued=["--reporter", "-R", "--reporter-option", "--reporter-options", "-O"],
    )
    call.lend("mocha_reporter.cjs", tree=str(call.inside.tree), files=call.selected_files(), tests=call.single_tests())
    flags = ["--reporter", quote(call.scratch("mocha_reporter.cjs")), "--no-bail", "--no-parallel", "--exit"]
    return [*own.program, *own.arguments, *flags]


def _node_words(call: Call, invocation: Invocation, collects: Collects) -> list[str]:
    own = invocation.without("--watch", valued=["--test-reporter", "--test-reporter-destination"])
    call.lend("node_reporter.mjs")
    reporters = {"spec": "stdout", call.scratch("node_reporter.mjs"): call.scratch("report.json")}
    # Older releases refuse flags that they do not know.
    flags = [f"$(node --help | grep -q -e --test-timeout && echo --test-timeout={int(call.test_timeout * 1000)})"]
    words = list(own.arguments)
    if call.selection or call.cover:
        words = [word for word in words if not re.match(r"--test-coverage-(lines|branches|functions)=", word)]
    if call.cover:
        call.put("coverage/lcov.info")
        reporters["lcov"] = call.scratch("coverage/lcov.info")
        flags.append("--experimental-test-coverage")
    for reporter, destination in reporters.items():
        flags += [quote(f"--test-reporter={reporter}"), quote(f"--test-reporter-destination={destination}")]
    # A case's file is where `test()` was called, which may be a helper.
    if (files := call.selected_files()) and all(map(collects, files)):
        words = [w for w, last in zip(words, ["", *words], strict=False) if w.startswith("-") or last in _NODE_VALUED]
        words += [quote(f"./{file}") for file in _local_files(call)]
    return [*own.program, *flags, *words]


def _read_results(call: Call, separator: str = "::") -> list[Case]:
    """Jest's JSON format, which vitest and our two reporters write as well."""
    report = call.get_json("report.json")
    if report.get("wasInterrupted"):
        raise NoEvidence("The run was cut short, so its report is partial.")
    results = sorted(report["testResults"], key=lambda result: result["name"])
    cases = [case for result in results for case in _file_cases(call, result, separator)]
    if wanted := set(call.single_tests()):  # The others are reported as skipped.
        return [case for case in cases if case.status != Status.SKIPPED or case.selector in wanted]
    return cases


def _file_cases(call: Call, result: dict[str, Any], separator: str) -> Iterator[Case]:
    file = call.tree_path(result["name"])
    label = (file and call.project.local(file)) or file or str(result["name"])
    statuses = set()
    for test in result["assertionResults"]:
        titles = [*filter(None, test["ancestorTitles"]), test["title"]]
        status = _STATUS.get(test["status"], Status.SKIPPED)
        statuses.add(status)
        message = clip("\n".join(filter(None, test.get("failureMessages") or ())))
        retried = status == Status.PASSED and (bool(message) or (test.get("invocations") or 1) > 1)
        name = f"{label}::{separator.join(titles)}" if any(titles) else label
        yield Case(name, status, message, file, False, retried, " ".join(titles))
    if result["status"] == "failed" and Status.FAILED not in statuses:
        message = clip(result.get("message") or "The file failed outside its tests.")
        yield Case(label, Status.FAILED, message, file, load_error=Status.PASSED not in statuses)


def _read_vitest(call: Call) -> list[Case]:
    results = call.get_json("report.json")["testResults"]
    if any(test["status"] == "pending" for result in results for test in result["assertionResults"]):
        raise NoEvidence("The run ended before all of its tests had run, so its report is partial.")
    return _read_results(call, " > ")


def _read_ours(call: Call) -> list[Case]:
    """Our reporters see failures that the runner's exit code leaves out."""
    call.note_failures(cases := _read_results(call))
    return cases


def _read_mocha(call: Call) -> list[Case]:
    if call.get("report.json") is None and "No test files found" in call.output:
        call.exit_code = 0
        return []
    return _read_ours(call)


TOOLS = {
    "jest": Tool(_jest_words, _read_results),
    "vitest": Tool(_vitest_words, _read_vitest),
    "mocha": Tool(_mocha_words, _read_mocha),
    "node": Tool(_node_words, _read_ours),
}
