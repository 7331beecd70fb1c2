"""`cargo test`, one target at a time, so that one that does not compile, aborts or hangs hides no other."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from shlex import quote
from typing import Any

from bot.core.sandbox_dirs import SandboxDirs
from bot.languages.rust.libtest import Printed, read_libtest
from bot.sandbox.protocol import Finished
from bot.suites.call import NOT_FOUND, Call, read_text
from bot.suites.canary import Seed
from bot.suites.cases import NoEvidence, clip, load_errors
from bot.suites.protocol import Canary, Case, Status
from bot.suites.runner import Runner

_DOCTEST = re.compile(r"(.+?) - (.*?) ?\(line (\d+)\)")
_HAS_TESTS = re.compile(r"#\[[\w:]*test\b|//[/!]\s*```")
_KINDS = ("bin", "test", "example", "bench")


@dataclass(frozen=True)
class Target:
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


class CargoRunner(Runner):
    name = "cargo"
    configuration = (".config/nextest.toml", ".cargo/config.toml", ".cargo/config")

    @property
    def command(self) -> str:
        return self.given or "cargo test --workspace"

    def collects(self, path: str) -> bool:
        local = self.project.local(path) or ""
        return bool(re.search(r"(^|/)tests/([^/]+|[^/]+/main)\.rs$", local)) and "/src/" not in f"/{local}"

    def write_canary(self, seed: Seed, dirs: SandboxDirs, sibling: str | None) -> Canary | None:
        folder = f"{sibling.rpartition('tests/')[0]}tests" if sibling else self.project.rooted("tests")
        body = f"#[test]\nfn {seed.snake}() {{\n    assert_eq!({seed.left} + {seed.right}, {seed.wrong});\n}}\n"
        return Canary(seed.snake, {f"{folder}/{seed.snake}.rs": body.encode()})

    def prepare(self, call: Call) -> str:
        """Cargo goes by file times, and a `target` folder from the checkout may look newer than this tree."""
        found = r"\( -name target -o -name .git -o -name vendor \) -prune -o -type f -name '*.rs'"
        return f"find {quote(str(call.inside.tree))} {found} -exec touch {{}} +\n"

    def execute(self, call: Call) -> list[Case]:
        metadata = f"cargo metadata --no-deps --format-version 1 > {quote(call.scratch('metadata.json'))}"
        if call.shell(self.prepare(call) + metadata).exit_code:
            raise call.no_report()
        files = call.selected_files()
        targets = list(_targets(call, call.get_json("metadata.json")))
        if files is not None:
            targets = [target for target in targets if any(map(target.holds, files))]
        command = re.sub(r" --(workspace|all|no-fail-fast|quiet)(?!\S)| -q(?!\S)", "", self.command)
        cases = [case for target in targets for case in _run_target(call, command, target)]
        call.note_failures(cases)
        return cases


def _targets(call: Call, metadata: dict[str, Any]) -> Iterator[Target]:
    for package in metadata["packages"]:
        for target in package["targets"]:
            root = call.tree_path(target["src_path"])
            kind = next((kind for kind in target["kind"] if kind in _KINDS), "lib")
            if root and call.project.local(root):
                if target["test"]:
                    yield Target(package["name"], kind, target["name"], root)
                if target["doctest"] and kind == "lib":
                    yield Target(package["name"], "doc", target["name"], root)


def _run_target(call: Call, command: str, target: Target) -> list[Case]:
    selectors = [selector.split("\t") for selector in call.single_tests()]
    only = [name for flags, name in selectors if flags == target.flags]
    if selectors and not only:
        return []
    command = f"{command} {target.flags} --color never"
    if target.kind == "doc":
        only = []  # A doctest's name has its line number.
    elif (build := call.aside(f"{command} --no-run")).exit_code:
        if "requires the features" in build.output:
            return []
        call.outputs.append(build.output)
        call.exit_code = build.exit_code
        return _not_compiled(call, target, build.output)
    return _to_the_end(call, command, target, only)


def _to_the_end(call: Call, command: str, target: Target, only: list[str]) -> list[Case]:
    """Only on one thread does the output show which test ended the program, or hangs."""
    results: dict[str, Status] = {}
    messages: dict[str, str] = {}
    # Doctests are compiled as they run, and cannot be passed over by name.
    limit = call.timeout if target.kind == "doc" else call.short_test_timeout
    alone = False
    while True:
        printed, finished = _run_once(call, command, [*only, *(f"--skip={name}" for name in results)], alone, limit)
        if not printed.started:
            return _without_harness(call, target, finished)
        messages |= printed.messages
        if printed.complete:
            return _cases(call, target, results | printed.results, messages)
        started_late = finished.seconds >= limit and bool(printed.results)
        found = {} if printed.ended else dict(printed.results)
        if alone and printed.running and not printed.ended and not started_late:
            found[printed.running] = Status.FAILED
            messages[printed.running] = f"It ended the test program, or ran for over {limit:g} s.\n{finished.output}"
        if (alone and found.keys() <= results.keys()) or (found and target.kind == "doc"):
            raise NoEvidence(f"The tests of `{target.label}` end early, or their output cannot be read.")
        results |= found
        alone = True


def _run_once(call: Call, command: str, filters: list[str], alone: bool, limit: float) -> tuple[Printed, Finished]:
    arguments = [*(["--exact", *filters] if filters else []), *(["--test-threads=1"] if alone else [])]
    limited = f"$(command -v timeout > /dev/null && echo timeout {limit:f}) env {command}"
    earlier = call.exit_code
    finished = call.shell(f"{limited} -- {' '.join(map(quote, arguments))} > {quote(call.scratch('printed'))}")
    call.outputs.append(text := call.get_text("printed"))
    printed = read_libtest(text)
    if printed.started and not printed.complete:  # The next round decides.
        call.exit_code = earlier
    return printed, finished


def _without_harness(call: Call, target: Target, finished: Finished) -> list[Case]:
    """A target with `harness = false` is one test. For doctests it means that the library does not compile."""
    if target.kind == "doc":
        return []
    if finished.exit_code:
        return [Case(target.label, Status.FAILED, clip(finished.output), target.root)]
    return [Case(target.label, Status.PASSED, "", target.root)]


def _not_compiled(call: Call, target: Target, output: str) -> list[Case]:
    if call.exit_code in NOT_FOUND or not re.search(r"could not compile|custom build command", output):
        raise call.no_report()
    files = [file for file in call.files if file.endswith(".rs") and target.holds(file)]
    return load_errors([f for f in files if f == target.root or _HAS_TESTS.search(read_text(call.dirs, f))], output)


def _cases(call: Call, target: Target, results: dict[str, Status], messages: dict[str, str]) -> list[Case]:
    cases = []
    for name, status in results.items():
        doctest = _DOCTEST.fullmatch(name)
        title = f"{doctest[1]} - {doctest[2]}".removesuffix(" - ") if doctest else name
        file = _doctest_file(call, target, doctest[1]) if doctest else _module_file(call, target, name)
        message = clip(messages.get(name, ""))
        case = Case(f"{target.label}::{title}", status, message, file, selector=f"{target.flags}\t{name}")
        cases.append((case.id, int(doctest[3]) if doctest else 0, case))
    return [case for *_, case in sorted(cases, key=lambda entry: entry[:2])]


def _doctest_file(call: Call, target: Target, printed: str) -> str:
    """It is printed from the workspace's root, which may lie above the test directory."""
    return next(filter(call.exists, (call.project.rooted(printed), posixpath.normpath(printed))), target.root)


def _module_file(call: Call, target: Target, name: str) -> str:
    modules = name.split("::")[:-1]
    folders = (posixpath.join(posixpath.dirname(target.root), *modules[:end]) for end in range(len(modules), 0, -1))
    files = (file for folder in folders for file in (f"{folder}.rs", f"{folder}/mod.rs"))
    return next((file for file in files if target.holds(file) and call.exists(file)), target.root)
