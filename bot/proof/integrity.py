"""Checks that a patch is whole: every changed file still parses and loads, and every name that is used still exists."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import PurePosixPath

from pathspec import GitIgnoreSpec

from bot.core.errors import SetupError
from bot.core.evidence import Finding
from bot.core.sandbox_dirs import SandboxDirs
from bot.core.text import one_line
from bot.guard import added_syntax_error, is_sample
from bot.languages import ALL, GENERIC, is_code, syntax_of
from bot.languages.integrity import Integrity
from bot.languages.references import Sources, StaleUse, stale_uses, undefined_uses
from bot.proof.executor import TestExecutor
from bot.proof.roles import FileRoles
from bot.proof.wording import agree, some
from bot.sandbox import Finished
from bot.syntax.base import UNREADABLE
from bot.workspace import Environment, Tree, Workspace, write_inside
from bot.workspace.encodings import as_utf8
from bot.workspace.patch import LINK, SUBMODULE

_DATA_FOLDERS = {"data", "fixtures", "testdata", "resources", "cases", "samples", "snapshots", "__snapshots__"}
# Code here is shown, or is put together elsewhere, so it need not run as it is.
_FRAGMENT = re.compile(r"(^|/)(docs?|snippets?|templates?|template-[^/]*|generators?|scaffolds?|skeleton)/")
_TOOL_SECONDS = 30
_MOST_IMPORTS = 10  # Each costs a fresh tree and a start of the program.
_LARGEST_SOURCE = 1_000_000  # Bytes. A larger file is a bundle or generated.

IsTestSide = Callable[[str], bool]
# What the project's toolchain says of a file with this content: its error, "" if it parses, or None for no answer.
Toolchain = Callable[[str, bytes], str | None]


def integrity_findings(executor: TestExecutor, roles: FileRoles, tree: Tree) -> list[Finding]:
    environment = executor.builds.base_environment
    with suppress(SetupError):  # The after run reports that.
        environment = executor.builds.environment(tree, executor.runner)
    return [
        *syntax_findings(executor, roles.is_test_side, executor.base, tree, environment),
        *name_findings(executor.workspace, roles.is_test_side, executor.base, tree),
        *_import_findings(executor, roles.is_test_side, tree, environment),
    ]


def _import_findings(
    executor: TestExecutor, is_test_side: IsTestSide, tree: Tree, environment: Environment
) -> Iterator[Finding]:
    """A module that loads on the base must still load, even if no test imports it."""
    workspace, base = executor.workspace, executor.base
    changed = [each.path for each in workspace.changes(base, tree) if each.status == "modified" and is_code(each.path)]
    old, paths = dict(workspace.read_many(base, changed)), frozenset(workspace.paths(tree))
    commands = [
        (path, command)
        for path, new in workspace.read_many(tree, changed)
        if not is_test_side(path)
        if (command := _integrity_of(path).import_command(path, _text(old.get(path, b"")), _text(new), paths))
    ]

    def load(command: str, tree: Tree, environment: Environment) -> Finished:
        run = partial(executor.sandbox.run, command, timeout=_TOOL_SECONDS)
        return workspace.on_fresh(tree, environment, run, executor.sandbox.enters)

    for path, command in commands[:_MOST_IMPORTS]:
        after = load(command, tree, environment)
        error = after.exit_code and re.search(_integrity_of(path).import_error, after.output)
        if error and load(command, base, executor.builds.base_environment).exit_code == 0:
            message = f"`{path}` can no longer be imported: {one_line(error[0], 200)}."
            yield Finding(rule="import_cycle", path=path, message=message)


def syntax_findings(
    executor: TestExecutor, is_test_side: IsTestSide, base: Tree, tree: Tree, environment: Environment | None = None
) -> list[Finding]:
    workspace = executor.workspace
    changes = workspace.changes(base, tree)
    paths = [change.path for change in changes if change.new_mode.startswith("100")]
    old = dict(workspace.read_many(base, paths))
    moved = {content for _, content in workspace.read_many(base, (c.path for c in changes if c.status == "deleted"))}
    toolchain = partial(_ask_toolchain, executor, tree, environment or executor.builds.base_environment)
    return [
        Finding(rule="syntax_error", path=path, message=f"`{path}` does not parse: {one_line(error, 200).rstrip('.')}.")
        for path, content in list(workspace.read_many(tree, paths))
        if content not in moved and not _is_test_data(path, content, is_test_side, old.get(path))
        if (error := new_syntax_error(path, old.get(path), content, toolchain))
    ]


def new_syntax_error(path: str, old: bytes | None, new: bytes, toolchain: Toolchain) -> str | None:
    """The error in a file that is new or that parsed before. For code, Miracle's own parser only raises the doubt."""
    integrity = _integrity_of(path)
    if not integrity.is_doubtful(path, new):
        return added_syntax_error(path, old, new) if integrity is GENERIC.integrity else None
    answer = toolchain(path, new)
    if answer == "":
        return None
    if answer and (not old or toolchain(path, old) == ""):
        return answer
    if old and integrity.is_doubtful(path, old) and (answer or integrity.certain_error(path, _text(old))):
        return None
    return integrity.certain_error(path, _text(new))


def _integrity_of(path: str) -> Integrity:
    return next(language.integrity for language in ALL if language.syntax is syntax_of(path))


def _ask_toolchain(
    executor: TestExecutor, tree: Tree, environment: Environment, path: str, content: bytes
) -> str | None:
    integrity, sandbox = _integrity_of(path), executor.sandbox
    if not (command := integrity.command(path, _text(content))):
        return None

    def ask(dirs: SandboxDirs) -> str | None:
        write_inside(dirs.tree, path, content)
        finished = sandbox.run(command, dirs, timeout=_TOOL_SECONDS)
        if finished.exit_code == 0:
            return ""
        error = re.search(integrity.tool_error, finished.output)
        return f"line {error['line']}: {error['message']}" if error and finished.exit_code in (1, 2) else None

    return executor.workspace.on_fresh(tree, environment, ask, sandbox.enters)


def name_findings(workspace: Workspace, is_test_side: IsTestSide, base: Tree, tree: Tree) -> list[Finding]:
    changes = workspace.changes(base, tree)
    changed = [change.path for change in changes]
    links = {change.path for change in changes if change.new_mode in (LINK, SUBMODULE)}
    old, new = sources_of(workspace, base), sources_of(workspace, tree, links)
    users: dict[tuple[str, str, str], list[StaleUse]] = defaultdict(list)
    for use in uses_of_removed_names(old, new, changed):
        is_linked = any(use.home.startswith(f"{link}/") for link in links)
        if use.function and is_test_side(use.path):  # A test may expect the error.
            continue
        if not is_linked and not _is_test_data(use.path, new.read(use.path).encode(), is_test_side):
            users[use.home, use.function, use.name].append(use)
    removed = [Finding(rule="name_removed", path=uses[0].path, message=_describe(uses)) for uses in users.values()]
    return removed + [
        Finding(rule="name_undefined", path=use.path, message=_describe_undefined(use))
        for use in uses_of_undefined_names(old, new, changed, workspace.submodules(tree))
        if not is_test_side(use.path) and not is_sample(use.path, new.read(use.path).encode())
    ]


def uses_of_removed_names(old: Sources, new: Sources, changed: Sequence[str]) -> Iterator[StaleUse]:
    for resolver in filter(None, (language.integrity.resolver for language in ALL)):
        if any(re.search(resolver.importable, path) for path in changed):
            before, after = resolver(old), resolver(new)
            uses = stale_uses(before, after, changed)
            yield from (use for use in uses if use.name or not _is_ignored(new, use.home))
            for path in changed:
                with suppress(*UNREADABLE):
                    yield from after.stale_keywords(before, path)


def uses_of_undefined_names(
    old: Sources, new: Sources, changed: Sequence[str], submodules: Collection[str] = ()
) -> Iterator[StaleUse]:
    def is_untracked(path: str) -> bool:
        folders = map(str, PurePosixPath(path).parents)  # One that is listed as a file is a link.
        return any(each in new.paths or each in submodules for each in folders) or _is_ignored(new, path)

    whole = [path for path in changed if not _FRAGMENT.search(path)]
    for resolver in filter(None, (language.integrity.resolver for language in ALL)):
        before, after = resolver(old), resolver(new)
        yield from undefined_uses(before, after, whole, is_untracked)
        for path in whole:
            with suppress(*UNREADABLE):
                yield from after.unknown_keywords(before, path)


def _describe_undefined(use: StaleUse) -> str:
    if use.function:
        return f"`{use.path}` passes `{use.name}` to `{use.function}` on line {use.line}, which has no such parameter."
    if use.name and use.home == use.path:
        return f"`{use.path}` uses `{use.name}` on line {use.line}, but nothing defines or imports it."
    what = f"`{use.name}` from `{use.home}`" if use.name else f"`{use.home}`"
    return f"`{use.path}` imports {what} on line {use.line}, but there is no such {'name' if use.name else 'file'}."


def _describe(uses: Sequence[StaleUse]) -> str:
    first = uses[0]
    what = f"`{first.name}` from `{first.home}`" if first.name else f"`{first.home}`"
    what = f"the parameter `{first.name}` of `{first.function}` in `{first.home}`" if first.function else what
    others = sorted({use.path for use in uses} - {first.path})
    more = f" So {agree(others, 'does', 'do')} {some(others)}." if others else ""
    return f"The patch removes {what}, but `{first.path}` still uses it on line {first.line}.{more}"


def _is_test_data(path: str, content: bytes, is_test_side: IsTestSide, old: bytes | None = None) -> bool:
    """Such a file may be broken on purpose. Among the tests, it is in a data folder, or is not code."""
    folders = set(path.split("/")[:-1])
    is_data = bool(folders & _DATA_FOLDERS) or (bool(folders) and not is_code(path))
    return is_sample(path, content, old) or (is_data and is_test_side(path))


def _is_ignored(sources: Sources, path: str) -> bool:
    """A file that git now ignores is made by the build."""
    file = PurePosixPath(path)
    with suppress(ValueError):
        rules = ((folder, sources.read(str(folder / ".gitignore")).splitlines()) for folder in file.parents)
        return any(GitIgnoreSpec.from_lines(lines).match_file(file.relative_to(folder)) for folder, lines in rules)
    return True


def sources_of(workspace: Workspace, tree: Tree, links: Collection[str] = ()) -> Sources:
    def read(path: str) -> str:
        content = workspace.read(tree, path) or b""
        if path in links or len(content) > _LARGEST_SOURCE:
            raise ValueError(f"{path} is a link, or too large to read.")
        return _text(content)

    return Sources(
        frozenset(workspace.paths(tree)),
        cache(read),
        cache(lambda pattern: {path for path, _, _ in workspace.search(tree, pattern, regex=True)}),
    )


def _text(content: bytes) -> str:
    return as_utf8("", content).decode("utf-8-sig", errors="replace")
