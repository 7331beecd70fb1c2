"""Runs `cargo test` one target at a time, so that a target that does not compile, aborts or hangs hides no other."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from shlex import join, quote
from typing import Any

from bot.core.sandbox_dirs import SandboxDirs
from bot.languages.rust.ecosystem import touch_sources
from bot.sandbox.protocol import Finished
from bot.suites.cases import Case, NoEvidence, Status, clip, load_errors
from bot.suites.execution import NOT_FOUND, Execution, read_text
from bot.suites.project import Project, table
from bot.suites.runner import Canary, CanaryValues, Results, SuiteRunner

_DOCTEST = re.compile(r"(.+?) - (.*?) ?\(line (\d+)\)")
_HAS_TESTS = re.compile(r"#\[[\w:]*test\b|//[/!]\s*```")
_KINDS = ("bin", "test", "example", "bench")

# The output of a test program is parsed, because stable Rust cannot write JSON.
_RESULT = re.compile(r"^test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (ok$|FAILED|ignored)?", re.MULTILINE)
_ANNOUNCED = re.compile(r"^running (\d+) tests?$", re.MULTILINE)
_SUMMARY = re.compile(r"^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored", re.MULTILINE)
_FAILURE = re.compile(r"^---- (.+) stdout ----\n", re.MULTILINE)
_LATE_RESULT = re.compile(r"(ok|FAILED)$", re.MULTILINE)
_STATUS = {"ok": Status.PASSED, "FAILED": Status.FAILED, "ignored": Status.SKIPPED}

Statuses = dict[str, Status]  # By the name of the test.


@dataclass(frozen=True)
class CargoTarget:
    """One test program."""

    package: str
    kind: str  # lib, doc, or one of _KINDS
    name: str
    root: str  # Its first source file.

    @property
    def flags(self) -> str:
        return f"-p {quote(self.package)} --{self.kind}" + (f" {quote(self.name)}" if self.kind in _KINDS else "")

    @property
    def label(self) -> str:
        own = {"lib": [], "doc": [], "test": [self.name]}.get(self.kind, [self.kind, self.name])
        return "::".join([self.package, *own])

    def holds(self, file: str) -> bool:
        folder = posixpath.dirname(self.root)
        is_other_test = self.kind == "test" and posixpath.dirname(file) == folder and folder.endswith("tests")
        return file == self.root or (file.startswith(f"{folder}/" if folder else "") and not is_other_test)


@dataclass(frozen=True)
class LibtestOutput:
    results: Statuses
    messages: dict[str, str]
    started: bool
    ended: bool
    complete: bool  # It ended, and its own totals agree with the results that were read.
    running: str | None  # On one thread, a test's name is printed before it runs.


class CargoRunner(SuiteRunner):
    name = "cargo"
    project_files = ("Cargo.toml",)
    source_suffixes = module_suffixes = (".rs",)
    programs = r"cargo"
    plain_command = (
        r"cargo test(?: --(?:workspace|all|all-features|no-default-features|locked|offline|release|quiet|"
        r"no-fail-fast|features[ =]\S+)| -q)*"
    )
    config_files = (".config/nextest.toml", ".cargo/config.toml", ".cargo/config")
    default_command = "cargo test --workspace"

    def runs_nested(self, nested: Project) -> bool:
        excluded = table(self.project.read, "Cargo.toml", "workspace").get("exclude") or ()
        folder = f"{self.local(nested.settings.directory)}/"
        is_member = "[workspace" not in nested.read("Cargo.toml") and not folder.startswith(
            tuple(f"{name}/" for name in excluded)
        )
        return is_member and "[workspace" in self.project.read("Cargo.toml")

    def collects(self, path: str) -> bool:
        local = self.project.local(path) or ""
        return bool(re.search(r"(^|/)tests/([^/]+|[^/]+/main)\.rs$", local)) and "/src/" not in f"/{local}"

    def write_canary(self, values: CanaryValues, dirs: SandboxDirs, sibling: str | None) -> Canary | None:
        folder = f"{sibling.rpartition('tests/')[0]}tests" if sibling else self.project.rooted("tests")
        body = f"#[test]\nfn {values.snake}() {{\n    assert_eq!({values.left} + {values.right}, {values.wrong});\n}}\n"
        return Canary(values.snake, {f"{folder}/{values.snake}.rs": body.encode()})

    def prepare(self, execution: Execution) -> str:
        return touch_sources(str(execution.inside.tree))

    def execute(self, execution: Execution) -> Results:
        metadata = f"cargo metadata --no-deps --format-version 1 > {quote(execution.scratch('metadata.json'))}"
        if execution.run(self.prepare(execution) + metadata).exit_code:
            raise execution.no_report()
        files = execution.selected_files()
        described = execution.scratch_json("metadata.json")
        targets = list(_targets(execution, described))
        if files is not None:
            targets = [target for target in targets if any(map(target.holds, files))]
        command = re.sub(r" --(workspace|all|no-fail-fast|quiet)(?!\S)| -q(?!\S)", "", self.command)
        cases = [case for target in targets for case in _run_target(execution, command, target)]
        kinds = {kind for package in described["packages"] for target in package["targets"] for kind in target["kind"]}
        if files is None and "example" in kinds:  # A plain `cargo test` builds them too.
            execution.run(f"{self.command} --examples --no-run")
        execution.record_failures(cases)
        return Results(cases)


def _targets(execution: Execution, metadata: dict[str, Any]) -> Iterator[CargoTarget]:
    for package in metadata["packages"]:
        for target in package["targets"]:
            root = execution.tree_path(target["src_path"])
            kind = next((kind for kind in target["kind"] if kind in _KINDS), "lib")
            if root and execution.project.local(root):
                if target["test"]:
                    yield CargoTarget(package["name"], kind, target["name"], root)
                if target["doctest"] and kind == "lib":
                    yield CargoTarget(package["name"], "doc", target["name"], root)


def _run_target(execution: Execution, command: str, target: CargoTarget) -> list[Case]:
    selectors = [selector.split("\t") for selector in execution.selected_tests()]
    only = [name for flags, name in selectors if flags == target.flags]
    if selectors and not only:
        return []
    command = f"{command} {target.flags} --color never"
    if target.kind == "doc":
        only = []  # A doctest's name has its line number.
    elif (build := execution.run_unrecorded(f"{command} --no-run")).exit_code:
        if "requires the features" in build.output:
            return []
        execution.record(build.output, build.exit_code)
        if build.exit_code in NOT_FOUND or not re.search(r"could not compile|custom build command", build.output):
            raise execution.no_report()
        return load_errors(_files_with_tests(execution, target), build.output)
    return _run_all_tests(execution, command, target, only)


def _run_all_tests(execution: Execution, command: str, target: CargoTarget, only: list[str]) -> list[Case]:
    """Run until every test has a result. Reruns use one thread, so the output shows which test exits or hangs."""
    results: Statuses = {}
    messages: dict[str, str] = {}
    # Doctests are compiled as they run, and cannot be passed over by name.
    limit = execution.timeout if target.kind == "doc" else execution.short_test_timeout
    limited = f"$(command -v timeout > /dev/null && echo timeout {limit:f}) env {command}"
    alone = False
    while True:
        filters = [*only, *(f"--skip={name}" for name in results)]
        arguments = join([*(["--exact", *filters] if filters else []), *(["--test-threads=1"] if alone else [])])
        finished = execution.run_unrecorded(f"{limited} -- {arguments} > {quote(execution.scratch('printed'))}")
        text = execution.scratch_text("printed")
        printed = read_libtest(text)
        runs_again = printed.started and not printed.complete
        execution.record(finished.output + text, 0 if runs_again else finished.exit_code)
        if not printed.started:
            return _without_harness(target, finished)
        messages |= printed.messages
        if printed.complete:
            return _cases(execution, target, results | printed.results, messages)
        started_late = finished.seconds >= limit and bool(printed.results)
        found = {} if printed.ended else dict(printed.results)
        if alone and printed.running and not printed.ended and not started_late:
            found[printed.running] = Status.FAILED
            messages[printed.running] = f"It ended the test program, or ran for over {limit:g} s.\n{finished.output}"
        if (alone and found.keys() <= results.keys()) or (found and target.kind == "doc"):
            raise NoEvidence(f"The tests of `{target.label}` end early, or their output cannot be read.")
        results |= found
        alone = True


def _without_harness(target: CargoTarget, finished: Finished) -> list[Case]:
    """A target with `harness = false` is one test. For doctests it means that the library does not compile."""
    if target.kind == "doc":
        return []
    if finished.exit_code:
        return [Case(target.label, Status.FAILED, clip(finished.output), target.root)]
    return [Case(target.label, Status.PASSED, "", target.root)]


def _files_with_tests(execution: Execution, target: CargoTarget) -> list[str]:
    files = [file for file in execution.files if file.endswith(".rs") and target.holds(file)]
    return [file for file in files if file == target.root or _HAS_TESTS.search(read_text(execution.dirs.tree, file))]


def _cases(execution: Execution, target: CargoTarget, results: Statuses, messages: dict[str, str]) -> list[Case]:
    cases = []
    for name, status in results.items():
        doctest = _DOCTEST.fullmatch(name)
        title = f"{doctest[1]} - {doctest[2]}".removesuffix(" - ") if doctest else name
        file = _doctest_file(execution, target, doctest[1]) if doctest else _module_file(execution, target, name)
        message = clip(messages.get(name, ""))
        case = Case(f"{target.label}::{title}", status, message, file, selector=f"{target.flags}\t{name}")
        cases.append((case.id, int(doctest[3]) if doctest else 0, case))
    return [case for *_, case in sorted(cases, key=lambda entry: entry[:2])]


def _doctest_file(execution: Execution, target: CargoTarget, printed: str) -> str:
    """The path is printed from the workspace's root, which may lie above the test directory."""
    return next(filter(execution.exists, (execution.project.rooted(printed), posixpath.normpath(printed))), target.root)


def _module_file(execution: Execution, target: CargoTarget, name: str) -> str:
    modules = name.split("::")[:-1]
    folders = (posixpath.join(posixpath.dirname(target.root), *modules[:end]) for end in range(len(modules), 0, -1))
    files = (file for folder in folders for file in (f"{folder}.rs", f"{folder}/mod.rs"))
    return next((file for file in files if target.holds(file) and execution.exists(file)), target.root)


def read_libtest(text: str) -> LibtestOutput:
    # What failing tests printed may look like anything.
    progress = re.sub(
        r"^failures:\n(?s:.*?)(?=^test result: .*\n*(?:\Z|^running |^all doctests))", "", text, flags=re.M
    )
    results, running = {}, None
    lines = list(_RESULT.finditer(progress))
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        late = _LATE_RESULT.findall(progress, line.end(), following.start() if following else len(progress))
        if word := line[2] or (late[-1] if late else None):
            results[line[1]] = _STATUS[word]
        running = None if word else line[1]
    announced, summaries = _ANNOUNCED.findall(progress), _SUMMARY.findall(progress)
    totals = [sum(int(summary[column]) for summary in summaries) for column in range(3)]
    counts = [list(results.values()).count(status) for status in _STATUS.values()]
    ended = bool(summaries) and len(summaries) == len(announced)
    parts = _FAILURE.split(text)[1:]
    messages = {name: part.partition("\nfailures:\n")[0] for name, part in zip(parts[::2], parts[1::2], strict=True)}
    return LibtestOutput(results, messages, bool(announced), ended, ended and totals == counts, running)
