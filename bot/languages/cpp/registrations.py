"""Tells the commands of a CMake file that build and register tests from those that build the program."""

import re
from collections.abc import Iterator
from functools import cached_property

from bot.core.matching import matched_runs
from bot.languages.cpp.cmake import CMakeCommand, CMakeVariables, cmake_commands
from bot.syntax.mixed import Splitter
from bot.syntax.outline import quote

SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")
TEST_WORD = re.compile(r"(?<![A-Za-z])(?i:(unit|self|google|doc|[cg])?test(s|ing)?|catch2)(?![a-z])|[a-z]Tests?\b")
# Wherever these stand, they may decide whether a test passes.
_SWAYS_RESULTS = re.compile(r"NDEBUG|WILL_FAIL|_REGULAR_EXPRESSION|SKIP_RETURN_CODE|CROSSCOMPILING_EMULATOR|_LAUNCHER")
_MAY_GROW = re.compile(r"set|list|foreach|add_(executable|library|dependencies)|target_\w+")


class Registrations:
    def __init__(self, text: str) -> None:
        self.commands = cmake_commands(text)
        self._variables = CMakeVariables(self.commands)
        self._added = [command for command in self.commands if command.name == "add_test"]
        # The file's own functions that register a test.
        blocks = (block for command in self._added for block in command.inside)
        self._helpers = {block.first.lower() for block in blocks if block.name in ("function", "macro")}

    @cached_property
    def test_side(self) -> list[CMakeCommand]:
        """A block counts if all that it holds does, and a variable if only the test side uses it."""
        chosen = {id(command) for command in self.commands if self._is_for_tests(command)}
        size = 0
        while size < len(chosen):
            size = len(chosen)
            for command in (command for command in self.commands if id(command) not in chosen):
                if (served := self._served_by(command)) and all(id(each) in chosen for each in served):
                    chosen.add(id(command))
        return [command for command in self.commands if id(command) in chosen]

    @cached_property
    def names(self) -> set[str]:
        """The names of the tests, as far as the text shows them."""
        calls = (each for each in self.commands if each in self._added or each.name in self._helpers)
        return set(self._variables.expand(name for call in calls for name in _without_keywords(call)[:1]))

    def test_files(self) -> Iterator[str]:
        """The scripts that tests run, and the main files of test programs, which may list the library's files too."""
        for command in self._added:
            yield from self._variables.expand(_without_keywords(command)[1:])
        for command in self.commands:
            if command.name == "add_executable" and command.first in self._targets:
                sources = self._sources(command)
                yield from [file for file in sources if re.search("(?i)test|check", file)] or sources[:1]

    def library_files(self) -> Iterator[str]:
        libraries = (each for each in self.commands if each.name == "add_library" and each.first not in self._targets)
        return (file for library in libraries for file in self._sources(library))

    def configured_by(self, command: CMakeCommand) -> set[str]:
        """The names of the tests whose properties this command sets."""
        if command.name != "set_tests_properties" and (command.name, command.first) != ("set_property", "TEST"):
            return set()
        words = _without_keywords(command)
        end = next((index for index, word in enumerate(words) if word.startswith("PROPERT")), None)
        return set(self._variables.expand(words[:end]))

    @cached_property
    def _targets(self) -> set[str]:
        """Those named as tests, and programs that are not installed and that a test runs with no arguments."""
        runs = [words[1] for words in map(_without_keywords, self._added) if len(words) == 2]
        bare = {re.split(r"[/:]", run.removesuffix(">"))[-1] for run in runs}
        bare -= {word for command in self.commands if command.name == "install" for word in command.arguments}
        targets = set()
        for command in self.commands:
            marks = [bool(TEST_WORD.search(file)) for file in self._sources(command)]
            if command.name == "add_executable":
                is_run = any(command.first in word for test in self._added for word in test.arguments)
                is_test = any(marks) or command.first in bare or (is_run and "test" in command.first.lower())
            else:
                is_test = command.name == "add_library" and bool(marks) and all(marks)
            targets |= {command.first} if is_test else set()
        return targets

    def _sources(self, command: CMakeCommand) -> list[str]:
        return [file for file in self._variables.expand(command.arguments[1:]) if file.endswith(SOURCE_SUFFIXES)]

    def _is_for_tests(self, command: CMakeCommand) -> bool:
        if command.opens_block or command.divides_block or command.name == "project":
            return False
        subject = command.variable or "".join(_without_keywords(command)[:1])
        is_named = TEST_WORD.search(f"{command.name} {command.first} {subject}") or _SWAYS_RESULTS.search(command.text)
        return bool(is_named) or command.name in (*self._helpers, "cmake_language") or subject in self._targets

    def _served_by(self, command: CMakeCommand) -> list[CMakeCommand]:
        if command.divides_block:
            return list(command.inside[-1:])
        if command.opens_block:
            inner = (each for each in self.commands if each.inside and each.inside[-1] is command)
            return [each for each in inner if not each.divides_block]
        if not command.variable or command.variable.startswith("CMAKE_"):
            return []
        use = re.compile(rf"(?<!\w){re.escape(command.variable)}(?!\w)")
        return [each for each in self.commands if each.variable != command.variable and use.search(each.text)]


def disarmed_registration(old: str, new: str) -> str | None:
    """Say how an old test is now built, run or judged in another way. Lists may grow."""
    was, now = Registrations(old), Registrations(new)
    for command in was.test_side:
        if not command.divides_block and not any(_carries_on(command, heir) for heir in now.commands):
            return f"no longer has {quote(command.text)}"
    for command in (command for command in now.test_side if command not in was.commands):
        if now.configured_by(command) - (now.names - was.names) or re.search(r"(?<!-U)NDEBUG", command.text):
            return f"now has {quote(command.text)}, which may change an old test"
    return None


def _carries_on(old: CMakeCommand, new: CMakeCommand) -> bool:
    def grew(before: CMakeCommand, after: CMakeCommand) -> bool:
        if before.name != after.name or not _MAY_GROW.fullmatch(before.name):
            return before == after
        remaining = iter(after.arguments)
        return all(word in remaining for word in before.arguments)

    return len(old.inside) == len(new.inside) and all(map(grew, (old, *old.inside), (new, *new.inside)))


def _without_keywords(command: CMakeCommand) -> list[str]:
    """For `add_test`, the name and then the command line."""
    words = [word for word in command.arguments if word not in ("NAME", "COMMAND", "TEST", "TARGET", "APPEND")]
    return words[: words.index("WORKING_DIRECTORY")] if "WORKING_DIRECTORY" in words else words


def _test_side(text: str) -> object:
    return [(command, command.inside) for command in Registrations(text).test_side]


def _swap(text: str, donor: str) -> str:
    """Keep what both have. Where they differ, take the program's commands from `text` and the tests' from `donor`."""
    ours, theirs = Registrations(text), Registrations(donor)
    dropped, taken = (set(map(id, each.test_side)) for each in (ours, theirs))
    old, new = ([(c, c.inside[-1:] if c.divides_block else ()) for c in each.commands] for each in (ours, theirs))
    kept: list[CMakeCommand] = []
    for is_same, own, other in matched_runs(old, new):
        kept += [each for each in ours.commands[own.start : own.stop] if is_same or id(each) not in dropped]
        kept += [each for each in theirs.commands[other.start : other.stop] if not is_same and id(each) in taken]
    return "".join(f"{command.text}\n" for command in kept)


CMAKE_SPLITTER = Splitter(_test_side, _swap)
