"""Reads and changes pinned versions. Package managers run in the sandbox, with the indexes that `setup` uses."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

from bot.chores.context import ChoreContext
from bot.core.errors import MiracleError
from bot.core.sandbox_dirs import SandboxDirs
from bot.core.text import one_line
from bot.guard import is_protected
from bot.languages.ecosystem import Pin
from bot.languages.manifests import upgrader_for
from bot.sandbox import Finished
from bot.workspace import Tree, read_inside

_PARALLEL_LOOKUPS = 4
_LARGEST_LOCK = 50_000_000


class CannotLock(MiracleError):
    """The package manager refuses to put these versions in the lock file."""


def find_pins(context: ChoreContext, tree: Tree) -> Iterator[Pin]:
    """The pins in all manifests that are not protected."""
    paths, guardrails = set(context.workspace.paths(tree)), context.job.settings.guardrails
    manifests = sorted(path for path in paths if upgrader_for(path) and not is_protected(path, guardrails))
    for path, content in list(context.workspace.read_many(tree, manifests)):
        yield from pins_in(path, content, paths)


def pins_in(path: str, content: bytes, paths: Collection[str]) -> Iterable[Pin]:
    upgrader = upgrader_for(path)
    return upgrader.pins(path, content.decode(errors="surrogateescape"), paths) if upgrader else ()


def repinned(content: bytes, versions: Mapping[Pin, str]) -> bytes:
    """The manifest with these versions in it. Every other byte stays the same."""
    text = content.decode(errors="surrogateescape")
    for pin in sorted(versions, key=lambda pin: -pin.at):
        text = text[: pin.at] + versions[pin] + text[pin.at + len(pin.version) :]
    return text.encode(errors="surrogateescape")


def latest_versions(context: ChoreContext, pins: Collection[Pin]) -> tuple[dict[Pin, str], dict[str, str]]:
    """Return the newest release for each pin, and the error for each package that could not be looked up."""
    setup = context.job.settings.setup or ""
    manifests = context.workspace.read_many(context.tree, {pin.path for pin in pins})
    texts = {path: content.decode("utf-8-sig", "replace") for path, content in manifests}
    lookups = {pin: pin.upgrader.lookup_command(pin, setup, texts[pin.path]) for pin in pins}
    commands = list(dict.fromkeys(lookups.values()))
    with context.dirs(context.tree) as dirs, ThreadPoolExecutor(_PARALLEL_LOOKUPS) as pool:
        finished = pool.map(lambda command: context.run(command, dirs, network=True), commands)
        answers = dict(zip(commands, finished, strict=True))
    latest, unknown = {}, {}
    for pin, command in lookups.items():
        if version := pin.upgrader.newest_version(answers[command].output):
            latest[pin] = version
        else:
            unknown[pin.name] = _error_text(answers[command])
    return latest, unknown


def upgraded_tree(context: ChoreContext, versions: Mapping[Pin, str]) -> Tree:
    """The tree with these versions in its manifests and lock files. Raises `CannotLock`."""
    workspace, paths = context.workspace, set(context.workspace.paths(context.tree))
    manifests = {
        path: repinned(content, {pin: version for pin, version in versions.items() if pin.path == path})
        for path, content in workspace.read_many(context.tree, {pin.path for pin in versions})
    }
    tree = workspace.compose(context.tree, manifests)
    setup = context.job.settings.setup or ""
    locks = dict(filter(None, (pin.upgrader.lock_command(pin, setup, paths) for pin in versions)))
    if not locks:
        return tree
    with workspace.fresh(tree, context.prover.environment) as dirs:
        return workspace.compose(tree, {lock: _update_lock(context, dirs, lock, locks[lock]) for lock in sorted(locks)})


def not_installed(context: ChoreContext, tree: Tree, versions: Mapping[Pin, str]) -> set[str]:
    """The packages whose new version the package manager does not list after `setup`."""
    commands = {pin.upgrader.list_command(pin): pin.upgrader for pin in versions}
    with context.dirs(tree) as dirs:
        installed = {
            (upgrader.normal_name(name), version)
            for command, upgrader in commands.items()
            for name, version in re.findall(r"(\S+)(?:==|@)(\d\S*)", context.run(command, dirs).output)
        }
    return {pin.name for pin, new in versions.items() if (pin.upgrader.normal_name(pin.name), new) not in installed}


def install_command(pins: Iterable[Pin]) -> str:
    """A `setup` command for a project that has none."""
    return " && ".join(dict.fromkeys(filter(None, (pin.upgrader.install_command(pin) for pin in pins))))


def _update_lock(context: ChoreContext, dirs: SandboxDirs, lock: str, command: str) -> bytes:
    finished = context.run(command, dirs, posixpath.dirname(lock) or ".", network=True)
    content = read_inside(dirs.tree, lock, _LARGEST_LOCK)
    if finished.exit_code or content is None:
        raise CannotLock(f"`{lock}` cannot be updated: {_error_text(finished)}")
    return content


def _error_text(finished: Finished) -> str:
    """The first lines that start with "error", perhaps after the program's name. Otherwise the end of the output."""
    errors = [line for line in finished.output.splitlines() if re.match(r"(?i)(\w+ )?err", line)]
    return one_line(" ".join(dict.fromkeys(errors[:2])) or finished.output[-300:], 300)
