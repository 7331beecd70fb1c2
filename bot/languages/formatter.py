"""One call of a formatter, as a project's hooks or scripts name it."""

import posixpath
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bot.languages.format_tools import INSTALL_COMMANDS, INSTALL_FOLDER, TOOLS, USE_INSTALLED, WRITING_FORMS, FormatTool
from bot.languages.manifests import ECOSYSTEMS

FORMATS = re.compile(r"format|fmt|prett|beautif")  # In the name of a hook, a script or a target.
_LAUNCHERS = "|".join(filter(None, (each.launchers for each in ECOSYSTEMS)))
_CALLS = {tool.call: tool for tool in TOOLS}
_CALLS |= {check: _CALLS[call] for check, call in WRITING_FORMS.items()}
NAMES_A_TOOL = re.compile("|".join(_CALLS))
# A launcher would need the network, so the tool is called without it.
_LAUNCHED = re.compile(
    rf"(?:(?:{_LAUNCHERS}|just run|bundle exec)(?: .*?)?? )??(?:\S*bin/)?"
    rf"(?P<call>{NAMES_A_TOOL.pattern})(?: (?P<arguments>.*))?"
)


@dataclass(frozen=True)
class Formatter:
    name: str
    command: str
    selects: Callable[[str], object]  # Whether it applies to this path from the repository's root.
    takes_files: bool = False  # If not, it finds its files itself, as its script says.
    directory: str = "."
    tool: FormatTool | None = None
    packages: tuple[str, ...] = ()  # The release that the project pins.
    rewrite: Callable[[str, bytes], bytes] | None = None  # Takes the place of a command.
    may_be_a_check: bool = False  # Then its failure is not worth a note.

    @property
    def install_command(self) -> str:
        if not (self.tool and self.tool.registry and self.packages):
            return ""
        install = INSTALL_COMMANDS[self.tool.registry].format(shlex.join(self.packages))
        return f"mkdir -p {self._folder} && cd {self._folder} && {{ {install}; }}"

    def script(self, paths: Sequence[str], *, installed: bool) -> str:
        local = (posixpath.relpath(path, self.directory) for path in paths if self.takes_files)
        files = [shlex.quote(f"./{path}" if path.startswith("-") else path) for path in local]
        preamble = "".join(each.prepare_check(self.command) for each in ECOSYSTEMS)
        return preamble + USE_INSTALLED.format(self._folder) * installed + " ".join([self.command, *files])

    @property
    def _folder(self) -> str:
        return INSTALL_FOLDER + "/" + re.sub(r"[^\w.]", "-", "-".join(self.packages))[:200]


def tool_called(command: str) -> tuple[FormatTool, str] | None:
    """The known tool that a command starts, and its arguments."""
    found = _LAUNCHED.fullmatch(command)
    return (_CALLS[found["call"]], found["arguments"] or "") if found else None
