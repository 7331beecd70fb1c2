"""What the project's own pip and npm say and do. They run in the sandbox, with the indexes that `setup` has."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath

from bot.chores.context import ChoreContext
from bot.chores.pins import NPM_LOCKS, Pin, nearest, repinned
from bot.core.errors import MiracleError
from bot.core.sandbox_dirs import SandboxDirs
from bot.core.text import one_line
from bot.sandbox import Finished
from bot.workspace import Tree, read_inside

_AT_ONCE = 4
_LARGEST_LOCK = 50_000_000
_PIP = "python3 -m pip"
_WORD = r"""(?:"[^"]*"|'[^']*'|[^\s;&|()"'])+"""
_PIP_SOURCE = re.compile(
    rf"(?<!\S)(?:--no-index|(?:--(?:extra-)?index-url|--find-links|--trusted-host|-[if])[= ]+{_WORD})"
)
_PIP_CALL = re.compile(r"\bpip3? +install\b[^;&|\n]*")
_REGISTRY = re.compile(rf"--registry[= ]+{_WORD}")
_VARIABLE = re.compile(
    rf"(?i)\b(?:pip_(?:\w*index\w*|find_links|trusted_host|config_file)|npm_config_registry)={_WORD}"
)
_LATEST = {
    "Python": re.compile(r"^Available versions: (\d[\w.]*)", re.M),
    "npm": re.compile(r"^(\d+\.\d+\.\S+)$", re.M),
}


class CannotLock(MiracleError):
    pass


def latest_versions(context: ChoreContext, pins: Iterable[Pin]) -> tuple[dict[Pin, str], dict[str, str]]:
    """The newest release for each pin, and by name why a package could not be looked up."""
    asked = {pin: _lookup(context, pin) for pin in pins}
    commands = list(dict.fromkeys(asked.values()))
    with context.dirs(context.tree) as dirs, ThreadPoolExecutor(_AT_ONCE) as pool:
        answers = dict(
            zip(commands, pool.map(lambda each: context.run(each, dirs, network=True), commands), strict=True)
        )
    latest, unknown = {}, {}
    for pin, command in asked.items():
        if found := _LATEST[pin.ecosystem].search(answers[command].output):
            latest[pin] = found[1]
        else:
            unknown[pin.name] = _complaint(answers[command])
    return latest, unknown


def raised_tree(context: ChoreContext, versions: Mapping[Pin, str]) -> Tree:
    """With npm's lock files brought in step. Raises `CannotLock` if npm refuses these versions."""
    workspace, paths = context.workspace, set(context.workspace.paths(context.tree))
    manifests = {
        path: repinned(content, {pin: version for pin, version in versions.items() if pin.path == path})
        for path, content in workspace.read_many(context.tree, {pin.path for pin in versions})
    }
    tree = workspace.compose(context.tree, manifests)
    locks = {lock for pin in versions if pin.ecosystem == "npm" and (lock := nearest(pin.path, NPM_LOCKS, paths))}
    if not locks:
        return tree
    with workspace.fresh(tree, context.prover.environment) as dirs:
        return workspace.compose(tree, {lock: _relocked(context, dirs, lock) for lock in sorted(locks)})


def not_installed(context: ChoreContext, tree: Tree, versions: Mapping[Pin, str]) -> set[str]:
    """The packages whose new version pip or npm does not list."""
    with context.dirs(tree) as dirs:
        calls = {_listing(pin) for pin in versions}
        listed = "\n".join(context.run(command, dirs, folder).output for command, folder in calls)
    found = {
        (re.sub("[_.]", "-", name.lower()), version) for name, version in re.findall(r"(\S+)(?:==|@)(\d\S*)", listed)
    }
    return {
        pin.name for pin, version in versions.items() if (re.sub("[_.]", "-", pin.name.lower()), version) not in found
    }


def install_command(pins: Collection[Pin]) -> str:
    """Stands in for a `setup` that the settings lack."""
    commands = []
    for pin in pins:
        folder = shlex.quote(f"./{pin.folder}".removesuffix("/."))
        if pin.ecosystem == "npm":
            commands.append(f"(cd {folder} && npm install --no-audit --no-fund)")
        elif pin.path.endswith(".toml"):
            commands.append(f"{_PIP} install -e {folder}")
        elif "constraints" not in pin.path:
            commands.append(f"{_PIP} install -r {shlex.quote(pin.path)}")
    return " && ".join(dict.fromkeys(commands))


def _lookup(context: ChoreContext, pin: Pin) -> str:
    setup = context.job.settings.setup or ""
    if pin.ecosystem == "npm":
        return f"cd ./{shlex.quote(pin.folder)} && {_npm(setup, 'view')} -- {shlex.quote(pin.name)} version"
    sources = [*_PIP_SOURCE.findall("\n".join(_PIP_CALL.findall(setup))), *_file_sources(context, pin)]
    words = ["index versions", *sources, shlex.quote(pin.name)]
    # An environment that uv made has no pip of its own.
    return " || ".join(" ".join([*_VARIABLE.findall(setup), pip, *words]) for pip in (_PIP, "pip"))


def _file_sources(context: ChoreContext, pin: Pin) -> Iterator[str]:
    lines = re.findall(r"(?m)^-.*", (context.read(pin.path) or b"").decode("utf-8-sig", errors="replace"))
    for option in _PIP_SOURCE.findall("\n".join(lines)):
        flag, *values = (word.strip("\"'") for word in re.split("[= ]+", option, maxsplit=1))
        yield shlex.join([flag, *values])
        if flag in ("-f", "--find-links") and pin.folder != ".":  # pip also looks beside the file.
            yield shlex.join([flag, f"{pin.folder}/{values[0]}"])


def _npm(setup: str, verb: str) -> str:
    """With the registry that `setup` names, in the shell's words as they stand there."""
    return " ".join([*_VARIABLE.findall(setup), "npm", verb, *_REGISTRY.findall(setup)[:1]])


def _listing(pin: Pin) -> tuple[str, str]:
    return ("npm ls --depth=0", pin.folder) if pin.ecosystem == "npm" else (f"{_PIP} list --format=freeze", ".")


def _relocked(context: ChoreContext, dirs: SandboxDirs, lock: str) -> bytes:
    command = _npm(
        context.job.settings.setup or "", "install --package-lock-only --ignore-scripts --no-audit --no-fund"
    )
    finished = context.run(command, dirs, str(PurePosixPath(lock).parent), network=True)
    content = read_inside(dirs.tree, lock, _LARGEST_LOCK)
    if finished.exit_code or content is None:
        raise CannotLock(f"npm cannot update `{lock}`: {_complaint(finished)}")
    return content


def _complaint(finished: Finished) -> str:
    errors = [line for line in finished.output.splitlines() if re.match(r"(?i)(npm )?err", line)]
    return one_line(" ".join(dict.fromkeys(errors[:2])) or finished.output[-300:], 300)
