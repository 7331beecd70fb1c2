"""Reads CMake's language, without running it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

_BRACKETS = r"\[(?P<level>=*)\[.*?\](?P=level)\]"
_TOKEN = re.compile(rf"""#?{_BRACKETS}|#[^\n]*|"(?:\\.|[^"\\])*"|[()]|(?:\\.|[^\s()#"\\])+""", re.DOTALL)
_VARIABLE = re.compile(r"\$\{([\w.-]+)\}")
_BLOCKS = ("if", "foreach", "while", "function", "macro", "block")
_MOST_VALUES = 2000
_TEST_OPTION = re.compile(r"(\w*?)_?(?:UNIT_?)?TEST(?:S|ING)?")
_SWITCH = r"BUILD|ENABLE|WITH"


@dataclass(frozen=True)
class CMakeCommand:
    name: str  # In lower case.
    arguments: tuple[str, ...]  # Without their quotes.
    text: str = field(compare=False)
    # The commands that open the blocks around it. A block's end is inside it, and its start is not.
    inside: tuple["CMakeCommand", ...] = field(compare=False)

    @property
    def first(self) -> str:
        return self.arguments[0] if self.arguments else ""

    @property
    def opens_block(self) -> bool:
        return self.name in _BLOCKS

    @property
    def divides_block(self) -> bool:
        return self.name in ("else", "elseif") or (self.name.startswith("end") and self.name[3:] in _BLOCKS)

    @property
    def variable(self) -> str:
        """The variable that it sets, if any."""
        if self.name in ("set", "foreach", "option"):
            return self.first
        is_list = self.name == "list" or (self.name == "file" and self.first.startswith("GLOB"))
        return "".join(self.arguments[1:2]) if is_list else ""


def cmake_commands(text: str) -> list[CMakeCommand]:
    """An unfinished command is left out. CMake will say what is wrong with it."""
    commands: list[CMakeCommand] = []
    blocks: list[CMakeCommand] = []
    words: list[str] = []
    start = depth = 0
    for token in (token for token in _TOKEN.finditer(text) if not token[0].startswith("#")):
        if not depth and token[0] != "(":
            start, words = token.start(), []
        words.append(token[0])
        depth = max(depth + (token[0] == "(") - (token[0] == ")"), 0)
        if token[0] == ")" and not depth and len(words) > 2:
            arguments = tuple(word[1:-1] if word.startswith('"') else word for word in words[2:-1])
            commands.append(last := CMakeCommand(words[0].lower(), arguments, text[start : token.end()], (*blocks,)))
            if last.opens_block:
                blocks.append(last)
            elif last.divides_block and last.name.startswith("end"):
                del blocks[-1:]
    return commands


class CMakeVariables:
    """Every value that a file gives to each variable, under any condition."""

    def __init__(self, commands: Iterable[CMakeCommand]) -> None:
        self._values: dict[str, list[str]] = defaultdict(list)
        for command in (command for command in commands if command.name in ("set", "foreach", "list")):
            values = command.arguments[2 if command.name == "list" else 1 :]
            if values[:2] == ("IN", "LISTS"):
                values = tuple(f"${{{name}}}" for name in values[2:])
            self._values[command.variable] += [value for value in values if value not in ("IN", "ITEMS")]

    def expand(self, arguments: Iterable[str]) -> Iterator[str]:
        """What these arguments may stand for. An unknown variable stays as it is."""
        waiting = [(argument, frozenset[str]()) for argument in arguments]
        for text, seen in waiting:
            known = [name for name in _VARIABLE.findall(text) if name in self._values and name not in seen]
            if known and len(waiting) < _MOST_VALUES:
                name = known[0]
                waiting += [(text.replace(f"${{{name}}}", value), seen | {name}) for value in self._values[name]]
            else:
                yield text


def options_for_tests(text: str) -> list[str]:
    """The `-D` options that turn on the usual tests, given the text of the top `CMakeLists.txt`.

    Those for a special kind, such as `ENABLE_FUZZ_TESTS`, keep their defaults.
    """
    commands = cmake_commands(text)
    project = "".join(CMakeVariables(commands).expand(each.first for each in commands if each.name == "project"))
    names = ["BUILD_TESTING"]
    for command in commands:
        is_option = command.name.endswith("option") or (command.name == "set" and "BOOL" in command.arguments)
        found = _TEST_OPTION.fullmatch(command.first.upper()) if is_option else None
        if found and not re.search(r"(^|_)(NO|NOT|DISABLE|SKIP|WITHOUT)(_|$)", found[1]):
            subject = re.sub(f"{_SWITCH}|_", "", found[1])
            if subject in re.sub(r"[\W_]", "", project.upper()) or re.fullmatch(f"[^_]+_({_SWITCH})", found[1]):
                names.append(command.first)
    return [f"-D{name}=ON" for name in dict.fromkeys(names)]
