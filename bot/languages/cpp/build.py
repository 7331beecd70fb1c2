"""Configures and builds the tree under test with CMake, offline."""

import json
import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from shlex import join, quote

from bot.core.text import short_digest
from bot.languages.cpp.cmake import cmake_commands, options_for_tests
from bot.suites.cases import CannotStart
from bot.suites.execution import NOT_FOUND, Execution, walk
from bot.suites.project import Reader

BUILD_FOLDER = ".miracle-build"  # Inside the project, since tests often look for their data in `..`.
DOWNLOADS = "$HOME/.miracle-cmake/deps"  # Where `setup` leaves what FetchContent downloads.
_FILE_API = f"{BUILD_FOLDER}/.cmake/api/v1"
# Other build types define NDEBUG, which turns `assert` off.
_CONFIGURE = f"""\
rm -rf {BUILD_FOLDER} && mkdir -p {_FILE_API}/query && touch {_FILE_API}/query/codemodel-v2 || exit
set --
[ ! -d "{DOWNLOADS}" ] || set -- "-DFETCHCONTENT_BASE_DIR={DOWNLOADS}"
cmake -S . -B {BUILD_FOLDER} -G 'Unix Makefiles' -DCMAKE_BUILD_TYPE=Debug -Wno-dev --log-level=WARNING "$@" """
_MAKE = f'make -C {BUILD_FOLDER} --keep-going --silent --jobs "$(getconf _NPROCESSORS_ONLN)"'


@dataclass(frozen=True)
class CMakeProgram:
    """An executable target."""

    target: str
    file: str  # From the build folder.
    sources: tuple[str, ...]


def download_digest(paths: Iterable[str], read: Reader) -> str:
    """Stands for all that the project's CMake files declare to download. Empty if that is nothing."""
    texts = (read(path) for path in sorted(paths) if path.endswith(("CMakeLists.txt", ".cmake")) and path[0] != ".")
    commands = (command for text in texts for command in cmake_commands(text))
    declared = [each.arguments for each in commands if re.match("fetchcontent_declare|cpm(add|find)package", each.name)]
    return short_digest(repr(declared)) if re.search(r"://|gh:|GIT\w*_REPOSITORY", repr(declared)) else ""


def configure(execution: Execution) -> list[CMakeProgram]:
    """A failure is `CannotStart`, so that it never counts as a test that fails without the patch."""
    downloads = execution.dirs.home / DOWNLOADS.removeprefix("$HOME/")
    files = filter(None, map(execution.project.local, execution.files))
    digest = download_digest(files, execution.read)
    if downloads.is_dir() and not (downloads / digest).is_dir():
        execution.stale = "What CMake downloads has changed since it was installed. Set `setup` to `auto`."
    # Forbid downloads, or CMake tries them for minutes.
    offline = ["-DFETCHCONTENT_FULLY_DISCONNECTED=ON"] if digest or downloads.is_dir() else []
    finished = execution.run(_CONFIGURE + join([*offline, *options_for_tests(execution.read("CMakeLists.txt"))]))
    if finished.exit_code in NOT_FOUND:
        raise execution.no_report()
    if finished.exit_code:
        output = " ".join(finished.output.split())
        raise CannotStart(
            f"CMake cannot configure the project: {output[max(output.find('CMake Error'), 0) :][:400]} "
            "Install what it needs in `setup` or before Miracle runs, or set `test.command`."
        )
    replies = walk(execution.dirs.tree / execution.project.rooted(f"{_FILE_API}/reply"))
    targets = (json.loads(execution.read(f"{_FILE_API}/reply/{name}")) for name in replies if name.startswith("target"))
    return [
        CMakeProgram(
            target["name"],
            posixpath.normpath(target["artifacts"][0]["path"]),
            tuple(filter(None, (execution.tree_path(source["path"]) for source in target["sources"]))),
        )
        for target in targets
        if target["type"] == "EXECUTABLE" and not target.get("imported")
    ]


def build(execution: Execution, programs: Sequence[CMakeProgram], *, everything: bool) -> str:
    """Build all that compiles, and return the output. A project may leave its test programs out of `all`."""
    output = execution.run(_MAKE).output if everything else ""
    paths = {each.target: quote(posixpath.join(BUILD_FOLDER, each.file)) for each in programs}
    rest = execution.run_unrecorded(
        "\n".join(f"[ -e {path} ] || {_MAKE} {quote(name)}" for name, path in paths.items())
    )
    execution.record(rest.output)
    return rest.output or output
