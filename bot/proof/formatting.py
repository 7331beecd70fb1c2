"""Runs the base's formatters on the files that a patch changes. Whatever goes wrong costs only a note."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

from bot.config.settings import SuiteSettings
from bot.core.errors import SetupError
from bot.core.evidence import Finding
from bot.core.markdown import printable
from bot.core.sandbox_dirs import SandboxDirs
from bot.core.text import one_line
from bot.git import GitError
from bot.guard import added_syntax_error
from bot.languages.checks import decides
from bot.languages.ecosystem import ProjectCheck
from bot.languages.formatter import Formatter
from bot.languages.formatters import find_formatters
from bot.languages.manifests import is_lock
from bot.proof.checks import COLOUR, is_missing
from bot.proof.executor import TestExecutor
from bot.proof.touched_lines import format_touched_lines
from bot.proof.wording import some
from bot.sandbox import Finished
from bot.suites.project import Project
from bot.workspace import Environment, PathError, Tree, read_inside
from bot.workspace.encodings import is_plain

FORMAT_SECONDS = 90
INSTALL_SECONDS = 60
_LARGEST_FILE = 1_000_000
_LOST = "\ufffd".encode()  # What a tool that knows only UTF-8 makes of other bytes.

Files = dict[str, bytes]


@dataclass(frozen=True)
class Formatted:
    tree: Tree
    notes: tuple[Finding, ...] = ()


class Formatting:
    """A formatter runs on a copy, and only the patch's own files are taken back from there."""

    def __init__(self, executor: TestExecutor, report: Callable[[str], None]) -> None:
        self._executor, self._workspace, self._report = executor, executor.workspace, report
        self._environment: Environment | None = None  # The base's, plus the formatters that Miracle installed.
        self._installed: dict[str, bool] = {}  # By install command.
        self._unusable: dict[Formatter, str] = {}  # Missing or too slow, so not tried again.

    def format(self, start: Tree, tree: Tree) -> Formatted:
        """Format what the patch `start..tree` changes."""
        if not self._formatters:
            return Formatted(tree)
        workspace, base = self._workspace, self._executor.base
        scripts = [change.path for change in workspace.changes(base, tree) if self._is_script(change.path)]
        paths = [each.path for each in workspace.changes(start, tree) if each.new_mode.startswith("100")]
        written = {
            path: content
            for path, content in workspace.read_many(tree, paths)
            if len(content) <= _LARGEST_FILE and b"\0" not in content and not is_lock(path) and path not in scripts
        }
        old, stage = dict(workspace.read_many(start, written)), workspace.graft(tree, base, scripts)
        gone = [change.path for change in workspace.changes(start, tree) if change.status == "deleted"]
        moved = {content for _, content in workspace.read_many(start, gone)}
        written = {path: content for path, content in written.items() if content not in moved}  # Or no rename shows.
        files, notes = dict(written), list[str]()
        for formatter in self._formatters:
            if chosen := {path: content for path, content in files.items() if formatter.selects(path)}:
                files |= self._format_patch(formatter, stage, old, chosen, notes)
            stage = workspace.compose(stage, {path: files[path] for path in chosen if files[path] != chosen[path]})
        changed = {path: content for path, content in files.items() if content not in (written[path], old.get(path))}
        return Formatted(workspace.compose(tree, changed), tuple(map(note, dict.fromkeys(notes))))

    @cached_property
    def _formatters(self) -> list[Formatter]:
        executor = self._executor
        folders = (suite.project.settings.directory for suite in executor.runner.suites)
        return find_formatters(Project(self._workspace, executor.base, SuiteSettings()), folders, executor.settings)

    def _is_script(self, path: str) -> bool:
        """Whether a formatter's command runs this file. The base's version is the one that runs."""
        return any(decides(ProjectCheck(each.command, "format", each.directory), path) for each in self._formatters)

    def _format_patch(self, formatter: Formatter, tree: Tree, old: Files, new: Files, notes: list[str]) -> Files:
        """Return the files that the formatter changes. In one that it would change anyway, only touched lines count."""

        def run_on(files: Files) -> Files:
            differing = {path: content for path, content in files.items() if content != new[path]}
            return self._run(formatter, self._workspace.compose(tree, differing), files) if files else {}

        try:
            formatted = {path: content for path, content in run_on(new).items() if content != new[path]}
        except (_FormatterFailed, GitError) as failure:
            notes += [] if formatter.may_be_a_check else [f"The formatter `{formatter.name}` did not run: {failure}"]
            return {}
        if spoiled := [path for path, content in formatted.items() if _is_spoiled(path, new[path], content)]:
            notes.append(f"The formatter `{formatter.name}` emptied or broke {some(spoiled)}, so that was undone.")
        formatted = {path: content for path, content in formatted.items() if path not in spoiled}
        result = {path: content for path, content in formatted.items() if path not in old}
        with suppress(_FormatterFailed, GitError):
            before = run_on({path: old[path] for path in formatted if path in old})
            result |= {path: formatted[path] for path in before if before[path] == old[path]}
            parts = {
                path: format_touched_lines(old[path], new[path], formatted[path]) for path in before.keys() - result
            }
            result |= {path: new[path] for path in parts if parts[path] == new[path]}
            # A file that is formatted in part must come to the same as the whole, or it is another program.
            again = run_on({path: parts[path] for path in parts.keys() - result})
            result |= {path: parts[path] for path in again if again[path] == formatted[path]}
        if left := sorted(formatted.keys() - result):
            notes.append(f"`{formatter.name}` was not applied to {some(left)}: it would change other lines too.")
        return result

    def _run(self, formatter: Formatter, tree: Tree, files: Files) -> Files:
        """Return what the formatter makes of these files, which `tree` holds. Raises `_FormatterFailed`."""
        if formatter.rewrite:
            return {path: formatter.rewrite(path, content) for path, content in files.items()}
        if formatter in self._unusable:
            raise _FormatterFailed(self._unusable[formatter])
        environment = self._environment or self._executor.builds.base_environment
        action = partial(self._run_in, formatter, files)
        finished, changed = self._workspace.on_fresh(tree, environment, action, self._executor.sandbox.enters)
        if is_missing(finished) and self._install(formatter, environment):
            return self._run(formatter, tree, files)
        if finished.timed_out:
            self._unusable[formatter] = "it did not finish in time."
        elif is_missing(finished):
            self._unusable[formatter] = "it is not installed here. Install it in the workflow or in `setup`."
        elif finished.exit_code == 0 or (finished.exit_code == 1 and formatter.tool and formatter.tool.fixes):
            return files | self._workspace.as_stored(tree, changed)
        said = one_line(printable(COLOUR.sub("", finished.output)).strip()[-200:]) or "nothing"
        raise _FormatterFailed(self._unusable.get(formatter, f"it exited {finished.exit_code}, and said: {said}"))

    def _run_in(self, formatter: Formatter, paths: Collection[str], dirs: SandboxDirs) -> tuple[Finished, Files]:
        executor, before = self._executor, _read(dirs, paths)
        script = formatter.script(sorted(paths), installed=self._installed.get(formatter.install_command, False))
        seconds = max(1, min(FORMAT_SECONDS, executor.settings.test.timeout, executor.clock.seconds_left / 10))
        run = partial(executor.sandbox.run, script, dirs, timeout=seconds, directory=formatter.directory)
        finished = run()
        if finished.exit_code == 1 and _read(dirs, paths) != before:  # A hook may fail to say that it changed a file.
            finished = run()
        return finished, {path: content for path, content in _read(dirs, paths).items() if content != before[path]}

    def _install(self, formatter: Formatter, environment: Environment) -> bool:
        """Install the pinned release, once. The network is open for it, so it runs on the base's files."""
        builds, command = self._executor.builds, formatter.install_command
        if not command or command in self._installed or builds.settings.setup not in (None, "auto"):
            return False
        self._report(f"Installing in the sandbox: {', '.join(formatter.packages)}")
        shell = replace(builds.shell, longest=max(1, min(INSTALL_SECONDS, self._executor.clock.seconds_left / 10)))

        def install(dirs: SandboxDirs) -> None:
            if (finished := shell.run(command, dirs, trusted=builds.gives_logins, keeps_caches=False)).exit_code:
                raise shell.failure("The install", finished, "")

        try:
            self._environment = self._workspace.set_up(builds.base, environment, install)
        except SetupError as error:
            self._report(one_line(str(error), 300))
        self._installed[command] = (self._environment or environment) is not environment
        return self._installed[command]


class _FormatterFailed(Exception):
    """Its message ends a sentence of the report."""


def note(message: str) -> Finding:
    return Finding(rule="not_formatted", path="", message=message)


def _is_spoiled(path: str, written: bytes, formatted: bytes) -> bool:
    is_emptied = written.strip() and not formatted.strip()
    is_recoded = is_plain(written) != is_plain(formatted) or formatted.count(_LOST) > written.count(_LOST)
    return bool(is_emptied or is_recoded or added_syntax_error(path, written, formatted))


def _read(dirs: SandboxDirs, paths: Collection[str]) -> Files:
    """A file that is gone, or has grown out of all measure, reads as empty."""
    files = dict.fromkeys(paths, b"")
    for path in paths:
        with suppress(PathError):
            files[path] = read_inside(dirs.tree, path, 10 * _LARGEST_FILE) or b""
    return files
