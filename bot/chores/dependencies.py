"""The `dependencies` chore: upgrade pinned versions. If one breaks the tests, adapt the code or leave it out.

Package managers run in the sandbox, with the indexes that `setup` uses.
"""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from bot.chores.context import ChoreContext, open_context
from bot.chores.finding import ChoreFinding, NothingToDo, prove_change, still_wanted, with_remarks
from bot.chores.suite import failures
from bot.config.settings import Chore
from bot.core.errors import MiracleError, SetupError
from bot.core.evidence import Verdict
from bot.core.rendering import render
from bot.core.result import Outcome, Result
from bot.core.task import Task
from bot.core.text import counted, one_line
from bot.guard import is_protected
from bot.languages.ecosystem import Pin
from bot.languages.manifests import upgrader_for
from bot.run.job import Job
from bot.run.solve import solve
from bot.sandbox import Finished
from bot.suites import Status
from bot.workspace import Tree, read_inside

_NOT_LISTED = "After `setup` it is not listed as installed, so perhaps no test ran with it."
_PARALLEL_LOOKUPS = 4
_LARGEST_LOCK = 50_000_000


@dataclass(frozen=True)
class Upgrade:
    """A new version of one package, for every file that pins it."""

    name: str
    version: str
    pins: tuple[Pin, ...]

    def __str__(self) -> str:
        return f"`{self.name}` from {self.pins[0].version} to {self.version}"


@dataclass(frozen=True)
class UpgradeFailure:
    reason: str
    output: str = ""  # The tests' output. Empty if the version does not install, which no change to the code can fix.


class CannotLock(MiracleError):
    """The package manager refuses to put these versions in the lock file."""


def find_upgrades(chore: Chore, context: ChoreContext, declined: Collection[str]) -> ChoreFinding:
    pins = [pin for pin in _find_pins(context, context.tree) if not _is_ignored(pin, chore)]
    if not pins:
        raise NothingToDo("No version is pinned in a way that Miracle can upgrade.")
    if context.job.settings.setup == "none":
        raise SetupError("An upgrade must be installed to be tested, and `setup` is `none`. Set it to `auto`.")
    context.report(f"Looking up {counted(len({pin.name for pin in pins}), 'package')}")
    latest, unknown = _latest_versions(context, pins)
    if not latest:
        name, why = min(unknown.items())
        raise SetupError(f"`{name}` cannot be looked up ({why}). Check that `setup` can reach the package index.")
    groups: dict[tuple[str, str], list[Pin]] = {}
    for pin, version in latest.items():
        if pin.upgrader.is_upgrade(pin.version, version):
            groups.setdefault((pin.name, version), []).append(pin)
    upgrades = {f"{name} {version}": Upgrade(name, version, tuple(group)) for (name, version), group in groups.items()}
    unseen = f" These could not be looked up: {one_line(', '.join(unknown))}." if unknown else ""
    items = still_wanted(upgrades, declined, if_none=f"No pinned package has a newer release.{unseen}")
    remarks = [f"`{name}` could not be looked up: {why}" for name, why in unknown.items()]

    def fix(job: Job) -> Result:
        upgrade = _upgrade if job.settings.installs_patches else _upgrade_with_guessed_setup
        return with_remarks(upgrade(context, job, [upgrades[item] for item in items]), left_out=remarks)

    return ChoreFinding(items, fix, may_miss_some=bool(unknown))


def _upgrade(context: ChoreContext, job: Job, upgrades: Sequence[Upgrade]) -> Result:
    failed: dict[Upgrade, UpgradeFailure] = {}
    safe = _bisect(context, [], upgrades, failed)
    tried = _adapt(context, job, safe, {each: why for each, why in failed.items() if why.output})
    if tried and tried.error == "cancelled":
        return tried
    if tried and tried.outcome is Outcome.PATCHED and tried.verdict in (Verdict.PROVEN, Verdict.UNPROVEN):
        return _explained(context, tried, upgrades, failed)
    return _explained(context, _only_safe(context, job, safe, tried), upgrades, failed)


def _upgrade_with_guessed_setup(shared: ChoreContext, job: Job, upgrades: Sequence[Upgrade]) -> Result:
    """Only `setup` installs a new version, so a project that has none needs one for this chore."""
    commands = (pin.upgrader.install_command(pin) for each in upgrades for pin in each.pins)
    setup = " && ".join(dict.fromkeys(filter(None, commands)))
    job = replace(job, settings=job.settings.model_copy(update={"setup": setup}))
    with open_context(job, shared.revisions) as context:
        try:
            context.health  # noqa: B018 - Runs the setup.
        except SetupError as error:
            remedy = "Put the command that installs the project in `setup`."
            raise SetupError(f"{remedy} Miracle guessed: {error}") from None
        return _upgrade(context, job, upgrades)


def _bisect(
    context: ChoreContext, safe: list[Upgrade], rest: Sequence[Upgrade], failed: dict[Upgrade, UpgradeFailure]
) -> list[Upgrade]:
    """Return `safe` plus those of `rest` that break nothing. Put the others in `failed`."""
    context.report(f"Trying {one_line(', '.join(f'{each.name} {each.version}' for each in rest))}")
    failure = _try(context, [*safe, *rest])
    if failure is None:
        return [*safe, *rest]
    if len(rest) == 1:
        failed[rest[0]] = failure
        return safe
    half = len(rest) // 2
    return _bisect(context, _bisect(context, safe, rest[:half], failed), rest[half:], failed)


def _try(context: ChoreContext, upgrades: Sequence[Upgrade]) -> UpgradeFailure | None:
    try:
        tree = _upgraded_tree(context, upgrades)
        with context.dirs(tree):
            base = context.health.run
    except CannotLock as error:
        return UpgradeFailure(str(error))
    except SetupError as error:
        return UpgradeFailure(f"`setup` fails with it: {one_line(str(error)[-200:])}")
    if base.problem:
        return None  # There is nothing to compare with, as the proof will say.
    broken = {test for test, case in base.cases.items() if case.status is Status.PASSED}
    for _ in range(2):  # Twice, so that a flaky test does not count against a package.
        run = context.test(tree)
        broken -= {test for test, case in run.cases.items() if case.status is Status.PASSED and not run.problem}
        if not broken or not (run.problem or failures(run)):  # The proof deals with tests that are only missing.
            return None
    reason = f"it breaks {counted(len(broken), 'test')}, such as `{min(broken)}`."
    messages = (f"{case.id}: {case.message}" for case in failures(run).values())
    return UpgradeFailure(reason, "\n".join(messages) or run.output or reason)


def _adapt(
    context: ChoreContext, job: Job, safe: Sequence[Upgrade], breaking: dict[Upgrade, UpgradeFailure]
) -> Result | None:
    """Ask the model to adapt the code to the upgrades that break tests."""
    if not breaking:
        return None
    with suppress(CannotLock):
        draft = context.workspace.compare(context.tree, _upgraded_tree(context, [*safe, *breaking]))
        text = render("chores/dependencies.md", breaking=breaking)
        return solve(Task(text, revisions=context.revisions, draft=draft.diff, tests_exist=True), job)
    return None


def _only_safe(context: ChoreContext, job: Job, safe: Sequence[Upgrade], tried: Result | None) -> Result:
    if safe:
        what = f"{safe[0].name} to {safe[0].version}" if len(safe) == 1 else f"{len(safe)} dependencies"
        result = prove_change(context, job, _upgraded_tree(context, safe), f"Upgrade {what}")
    elif tried and job.has_key and tried.outcome in (Outcome.ERROR, Outcome.OUT_OF_BUDGET):
        return tried
    else:
        result = Result(outcome=Outcome.GAVE_UP, reason="Every newer release breaks the tests or does not install.")
    if tried is None:
        return result
    result = with_remarks(result, left_out=[f"The code was not adapted. {tried.reason}"])
    spent = {name: getattr(tried, name) for name in ("usage", "model", "attempts", "learned")}
    return result.model_copy(update=spent | {"seconds": result.seconds + tried.seconds})


def _explained(
    context: ChoreContext, result: Result, upgrades: Sequence[Upgrade], failed: dict[Upgrade, UpgradeFailure]
) -> Result:
    """Say which upgrades were made. This reads the patch, since the model may have restored an old version."""
    tree = context.workspace.apply(context.tree, result.patch if result.verdict else b"")
    pinned = {(pin.name, pin.version, pin.path) for pin in _find_pins(context, tree)}
    made = [each for each in upgrades if all((each.name, each.version, pin.path) in pinned for pin in each.pins)]
    reasons = {each: failed[each].reason if each in failed else "the patch does not hold it." for each in upgrades}
    left_out = [f"Not upgraded: {each}, since {reasons[each]}" for each in upgrades if each not in made]
    untested: set[str] = set()
    with suppress(MiracleError):
        untested = _not_installed(context, tree, made) if made else set()
    upgraded = [f"Upgraded {each}. {_NOT_LISTED}" for each in made if each.name in untested]
    upgraded += [f"Upgraded {each}." for each in made if each.name not in untested]
    return with_remarks(result, left_out=left_out, raised=upgraded)


def _is_ignored(pin: Pin, chore: Chore) -> bool:
    return any(fnmatchcase(pin.name.lower(), pin.upgrader.normal_name(name.strip())) for name in chore.ignore)


def _find_pins(context: ChoreContext, tree: Tree) -> Iterator[Pin]:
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


def _latest_versions(context: ChoreContext, pins: Collection[Pin]) -> tuple[dict[Pin, str], dict[str, str]]:
    """Return the newest release for each pin, and the error for each package that could not be looked up."""
    setup = context.job.settings.setup_command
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


def _upgraded_tree(context: ChoreContext, upgrades: Sequence[Upgrade]) -> Tree:
    """The tree with these versions in its manifests and lock files. Raises `CannotLock`."""
    workspace, paths = context.workspace, set(context.workspace.paths(context.tree))
    versions = {pin: each.version for each in upgrades for pin in each.pins}
    manifests = {
        path: repinned(content, {pin: version for pin, version in versions.items() if pin.path == path})
        for path, content in workspace.read_many(context.tree, {pin.path for pin in versions})
    }
    tree = workspace.compose(context.tree, manifests)
    setup = context.job.settings.setup_command
    commands = dict(filter(None, (pin.upgrader.lock_command(pin, setup, paths) for pin in versions)))
    if not commands:
        return tree
    locks = {}
    with workspace.fresh(tree, context.prover.environment) as dirs:
        for lock, command in sorted(commands.items()):
            finished = context.run(command, dirs, posixpath.dirname(lock) or ".", network=True)
            locks[lock] = read_inside(dirs.tree, lock, _LARGEST_LOCK)
            if finished.exit_code or locks[lock] is None:
                raise CannotLock(f"`{lock}` cannot be updated: {_error_text(finished)}")
    return workspace.compose(tree, locks)


def _not_installed(context: ChoreContext, tree: Tree, upgrades: Sequence[Upgrade]) -> set[str]:
    """The packages whose new version the package manager does not list after `setup`."""
    versions = {pin: each.version for each in upgrades for pin in each.pins}
    commands = {pin.upgrader.list_command(pin): pin.upgrader for pin in versions}
    with context.dirs(tree) as dirs:
        installed = {
            (upgrader.normal_name(name), version)
            for command, upgrader in commands.items()
            for name, version in re.findall(r"(\S+)(?:==|@)(\d\S*)", context.run(command, dirs).output)
        }
    return {pin.name for pin, new in versions.items() if (pin.upgrader.normal_name(pin.name), new) not in installed}


def _error_text(finished: Finished) -> str:
    """The first lines that start with "error", perhaps after the program's name. Otherwise the end of the output."""
    errors = [line for line in finished.output.splitlines() if re.match(r"(?i)(\w+ )?err", line)]
    return one_line(" ".join(dict.fromkeys(errors[:2])) or finished.output[-300:], 300)
