"""Runs CTest. One of its tests is a whole command, however many checks that makes."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from shlex import quote

from bot.core.sandbox_dirs import SandboxDirs
from bot.languages.cpp.build import BUILD_FOLDER, CMakeProgram, build, configure
from bot.languages.cpp.registrations import (
    CMAKE_SPLITTER,
    SOURCE_SUFFIXES,
    TEST_WORD,
    Registrations,
    disarmed_registration,
)
from bot.languages.unparsed import UnparsedRunner
from bot.suites.cases import CannotStart, Case, Status, clip, load_errors
from bot.suites.execution import Execution, read_text
from bot.suites.junit import JUnitEntry, read_report
from bot.suites.project import Project
from bot.suites.runner import Canary, CanaryValues, Results
from bot.syntax.braces import BraceDialect
from bot.syntax.mixed import Splitter

_LISTS = "CMakeLists.txt"
_CTEST = f"ctest --test-dir {BUILD_FOLDER} -C Debug"
_ENABLES_TESTS = re.compile(r"(?im)^\s*(enable_testing\s*\(|include\s*\(\s*CTest\b)")
# With one of these, CMake only builds an extension for a project in another language.
_OTHER_PROJECTS = ("setup.py", "package.json", "Cargo.toml", "go.mod", "pom.xml", "build.gradle", "build.gradle.kts")
_PYTHON_PACKAGE = re.compile(r"(?m)^\[(build-system|project)\]")
_SKIPPED_ON_PURPOSE = re.compile(r"SKIP_|Disabled|$")  # CTest also calls a test skipped if it cannot start it.
_NO_PROGRAM = "Unable to find executable"
_SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".pl", ".rb", ".lua", ".js", ".cmake")
_DIALECT = BraceDialect(
    comment=r"/\*.*?\*/|//(?:\\\n|[^\n])*",
    whole=r"^[ \t]*#(?:\\\n|[^\n])*",
    jump=r"\b(return|goto|break|continue|(quick)?_?[eE]xit|longjmp|\w*SKIP\w*|skip|TEST_(IGNORE\w*|PASS\w*))\b",
    override=r"^# ?(?:define|undef) (\w+)",
)


class CTestRunner(UnparsedRunner):
    """It names no project file, because many projects that it must not run have a `CMakeLists.txt`."""

    name = default_command = "ctest"
    needs_project_file = False
    source_suffixes = SOURCE_SUFFIXES
    config_files = ("CTestConfig.cmake", "CTestCustom.*")

    @classmethod
    def supports(cls, project: Project) -> bool:
        if project.settings.command or not project.has(_LISTS) or project.has(*_OTHER_PROJECTS):
            return False
        enables_tests = any(_ENABLES_TESTS.search(project.read(file)) for file in _cmake_files(project))
        return enables_tests and not _PYTHON_PACKAGE.search(project.read("pyproject.toml"))

    @cached_property
    def _is_supported(self) -> bool:
        return self.supports(self.project)

    @cached_property
    def _named(self) -> tuple[set[str], set[str]]:
        """The files that the build names as tests, and those that it puts in a library."""
        tests: set[str] = set()
        libraries: set[str] = set()
        for file in _cmake_files(self.project):
            listed = Registrations(self.project.read(file))
            tests.update(path for name in listed.test_files() for path in _places(file, name))
            libraries.update(path for name in listed.library_files() for path in _places(file, name))
        return tests & self.project.local_paths, libraries

    def collects(self, path: str) -> bool:
        if not (self._is_supported and (local := self.project.local(path))):
            return False
        tests, libraries = self._named
        is_named = local.endswith(SOURCE_SUFFIXES) and TEST_WORD.search(local)
        return bool(is_named or local in tests) and local not in libraries and not _is_cmake(local)

    def configures(self, path: str) -> bool:
        """Also the CMake scripts that tests run."""
        return super().configures(path) or (_is_cmake(path) and self.project.local(path) in self._named[0])

    def splitter(self, path: str) -> Splitter | None:
        return CMAKE_SPLITTER if _is_cmake(path) else None

    def disarmed(self, path: str, old: str, new: str) -> str | None:
        if _is_cmake(path):
            return disarmed_registration(old, new)
        return _DIALECT.disarmed(old, new) if path.endswith((*SOURCE_SUFFIXES, ".h", ".hh", ".hpp")) else None

    def write_canary(self, values: CanaryValues, dirs: SandboxDirs, sibling: str | None) -> Canary | None:
        if not (sibling and sibling.endswith(SOURCE_SUFFIXES)):
            return None
        name, lists = f"test_{values.snake}", self.project.rooted(_LISTS)
        file = name + posixpath.splitext(sibling)[1]
        registered = f"{read_text(dirs.tree, lists)}\nadd_executable({name} {file})\nadd_test({name} {name})\n"
        body = f"int main(void)\n{{\n    return {values.left} + {values.right} != {values.wrong};\n}}\n"
        return Canary(name, {self.project.rooted(file): body.encode(), lists: registered.encode()})

    def execute(self, execution: Execution) -> Results:
        programs = configure(execution)
        files = execution.selected_files(lambda file: not _is_cmake(file)) or []
        chosen = [each for each in programs if not set(each.sources).isdisjoint(files)]
        if not set(files) <= {source for each in chosen for source in each.sources}:
            chosen = []
        test_programs = [each for each in programs if any(map(self.collects, each.sources))]
        build_output = build(execution, chosen or test_programs, everything=not chosen)
        execution.run_unrecorded(f"{_CTEST} --show-only=json-v1 > {quote(execution.scratch('tests.json'))}")
        commands = [(test["name"], test.get("command", [])) for test in execution.scratch_json("tests.json")["tests"]]
        names = execution.selected_tests()
        numbers = [
            str(number)
            for number, (name, words) in enumerate(commands, 1)
            if not (chosen and words) or (_program_in(words, chosen) and (name in names or not names))
        ]
        cases: list[Case] = []
        words_of = dict(commands)
        for entry in self._run_tests(execution, numbers):
            # CTest lists no command for a program that was not built, but names it when asked to run it.
            words = words_of.get(entry.name) or entry.output.split(": ", 1)[-1:]
            program = _program_in(words, programs)
            if chosen and program not in chosen:
                continue
            if _lacks_its_program(execution, entry, words, program):
                # A failure would let a patch prove itself just by adding the program. The run still fails.
                execution.record("", 1)
                cases.append(Case(entry.name, Status.SKIPPED, entry.output, selector=entry.name))
            else:
                cases += self._cases(execution, entry, program, build_output)
        execution.record_failures(cases)
        return Results(cases)

    def _run_tests(self, execution: Execution, numbers: Sequence[str]) -> list[JUnitEntry]:
        if not numbers:
            return []
        selection = quote(execution.write_scratch("numbers", ",".join(["0,0,0", *numbers]) + "\n"))
        options = f"--timeout {max(execution.test_timeout, 1):.0f} --output-on-failure -I {selection}"
        finished = execution.run_unrecorded(f"{_CTEST} {options} --output-junit {quote(execution.scratch('report'))}")
        execution.record(finished.output)
        if (report := execution.scratch_bytes("report")) is None:
            raise CannotStart("CTest wrote no JUnit report. Install CMake 3.21 or later, or set `test.command`.")
        return read_report(report)

    def _cases(self, execution: Execution, entry: JUnitEntry, program: CMakeProgram | None, built: str) -> list[Case]:
        sources = program.sources if program else ()
        files = list(filter(self.collects, sources))
        is_unbuilt = _NO_PROGRAM in entry.message
        if is_unbuilt and files and "_NOT_BUILT" in entry.name:  # It stands for the tests that the program would list.
            return load_errors(files, built)
        if len(files) > 1:
            word = max(re.findall(r"\w+", entry.name), key=len, default="")
            files.sort(key=lambda file: word not in file and word not in read_text(execution.dirs.tree, file))
        is_skipped = entry.outcome == "skipped" and _SKIPPED_ON_PURPOSE.match(entry.message.strip())
        status = Status.PASSED if entry.outcome == "passed" else Status.SKIPPED if is_skipped else Status.FAILED
        message = clip(f"{entry.message}\n{built if is_unbuilt else entry.output}") if status is Status.FAILED else ""
        return [Case(entry.name, status, message, next(iter(files), None), is_unbuilt, selector=entry.name)]


def _is_cmake(path: str) -> bool:
    return posixpath.basename(path) == _LISTS or path.endswith(".cmake")


def _cmake_files(project: Project) -> list[str]:
    return sorted(filter(_is_cmake, project.local_paths), key=len)


def _places(cmake_file: str, name: str) -> Iterator[str]:
    """Where a file may be that a CMake file names. A variable at the start is its own folder or the project's."""
    rest = re.sub(r"^\$\{\w+\}/", "", name)
    yield posixpath.normpath(posixpath.join(posixpath.dirname(cmake_file), rest))
    if rest != name and "CURRENT" not in name:
        yield posixpath.normpath(rest)


def _lacks_its_program(
    execution: Execution, entry: JUnitEntry, words: Sequence[str], program: CMakeProgram | None
) -> bool:
    """Whether the test could not run because the tree has no such target or script at all."""
    if program or entry.outcome == "passed":
        return False
    scripts = {posixpath.basename(word) for word in words if word.endswith(_SCRIPT_SUFFIXES)}
    return _NO_PROGRAM in entry.message or bool(scripts and scripts - set(map(posixpath.basename, execution.files)))


def _program_in(words: Sequence[str], programs: Sequence[CMakeProgram]) -> CMakeProgram | None:
    """The program that a test's command runs, perhaps through another, such as Valgrind."""
    for name in (posixpath.basename(word).partition("_NOT_BUILT")[0] for word in words):
        if found := [each for each in programs if name in (posixpath.basename(each.file), each.target)]:
            return next((each for each in found if any(word.endswith(f"/{each.file}") for word in words)), found[0])
    return None
