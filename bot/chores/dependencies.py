"""The `dependencies` chore: upgrade pinned versions. If one breaks the tests, adapt the code or leave it out."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from bot.chores import packages
from bot.chores.context import ChoreContext, open_context
from bot.chores.finding import ChoreFinding, NothingToDo, prove_change, remark, still_wanted, with_remarks
from bot.chores.suite import failures
from bot.config.settings import Chore
from bot.core.errors import MiracleError, SetupError
from bot.core.evidence import Finding, Verdict
from bot.core.rendering import render
from bot.core.result import Outcome, Result
from bot.core.task import Task
from bot.core.text import counted, one_line
from bot.languages.ecosystem import Pin
from bot.run.job import Job
from bot.run.solve import solve
from bot.suites import Status

_NOT_LISTED = " After `setup` it is not listed as installed, so perhaps no test ran with it."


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


def find_upgrades(chore: Chore, context: ChoreContext, declined: Collection[str]) -> ChoreFinding:
    pins = [pin for pin in packages.find_pins(context, context.tree) if not _is_ignored(pin, chore)]
    if not pins:
        raise NothingToDo("No version is pinned in a way that Miracle can upgrade.")
    context.report(f"Looking up {counted(len({pin.name for pin in pins}), 'package')}")
    latest, unknown = packages.latest_versions(context, pins)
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
    remarks = [remark("left_out", f"`{name}` could not be looked up: {why}") for name, why in unknown.items()]
    wanted = [upgrades[item] for item in items]
    return ChoreFinding(
        items, lambda job: with_remarks(_upgrade(context, job, wanted), remarks), may_miss_some=bool(unknown)
    )


def _upgrade(shared: ChoreContext, job: Job, upgrades: Sequence[Upgrade]) -> Result:
    with _with_setup(shared, job, upgrades) as (context, job):
        failed: dict[Upgrade, UpgradeFailure] = {}
        safe = _bisect(context, [], upgrades, failed)
        tried = _adapt(context, job, safe, {each: why for each, why in failed.items() if why.output})
        if tried and tried.error == "cancelled":
            return tried
        if tried and tried.outcome is Outcome.PATCHED and tried.verdict in (Verdict.PROVEN, Verdict.UNPROVEN):
            result = tried
        else:
            result = _only_safe(context, job, safe, tried)
        return with_remarks(result, _remarks(context, result, upgrades, failed))


@contextmanager
def _with_setup(context: ChoreContext, job: Job, upgrades: Sequence[Upgrade]) -> Iterator[tuple[ChoreContext, Job]]:
    """A context and job that have a `setup`, since only that installs a new version. Guess one if needed."""
    if job.settings.setup:
        yield context, job
        return
    setup = packages.install_command(_versions(upgrades))
    job = replace(job, settings=job.settings.model_copy(update={"setup": setup}))
    with open_context(job, context.revisions) as own:
        try:
            own.health  # noqa: B018 - Runs the setup.
        except SetupError as error:
            raise SetupError(
                f"Put the command that installs the project in `setup`. Miracle guessed: {error}"
            ) from None
        yield own, job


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
        tree = packages.upgraded_tree(context, _versions(upgrades))
        with context.dirs(tree):
            base = context.health.run
    except packages.CannotLock as error:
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
    with suppress(packages.CannotLock):
        draft = context.workspace.compare(context.tree, packages.upgraded_tree(context, _versions([*safe, *breaking])))
        text = render("chores/dependencies.md", breaking=breaking)
        return solve(Task(text, revisions=context.revisions, draft=draft.diff, tests_exist=True), job)
    return None


def _only_safe(context: ChoreContext, job: Job, safe: Sequence[Upgrade], tried: Result | None) -> Result:
    if safe:
        title = (
            f"Upgrade {safe[0].name} to {safe[0].version}" if len(safe) == 1 else f"Upgrade {len(safe)} dependencies"
        )
        result = prove_change(context, job, packages.upgraded_tree(context, _versions(safe)), title)
    elif tried and job.api_key and tried.outcome in (Outcome.ERROR, Outcome.OUT_OF_BUDGET):
        return tried
    else:
        result = Result(outcome=Outcome.GAVE_UP, reason="Every newer release breaks the tests or does not install.")
    if tried is None:
        return result
    result = with_remarks(result, [remark("left_out", f"The code was not adapted. {tried.reason}")])
    spent = {name: getattr(tried, name) for name in ("usage", "model", "attempts", "learned")}
    return result.model_copy(update=spent | {"seconds": result.seconds + tried.seconds})


def _remarks(
    context: ChoreContext, result: Result, upgrades: Sequence[Upgrade], failed: dict[Upgrade, UpgradeFailure]
) -> Iterator[Finding]:
    """Say which upgrades were made. This reads the patch, since the model may have restored an old version."""
    tree = context.workspace.apply(context.tree, result.patch if result.verdict else b"")
    pinned = {(pin.name, pin.version, pin.path) for pin in packages.find_pins(context, tree)}
    made = [each for each in upgrades if all((each.name, each.version, pin.path) in pinned for pin in each.pins)]
    for each in upgrades:
        if each not in made:
            why = failed[each].reason if each in failed else "the patch does not hold it."
            yield remark("left_out", f"Not upgraded: {each}, since {why}")
    untested: set[str] = set()
    with suppress(MiracleError):
        untested = packages.not_installed(context, tree, _versions(made)) if made else set()
    for each in sorted(made, key=lambda each: each.name not in untested):
        caveat = _NOT_LISTED if each.name in untested else ""
        yield remark("raised", f"Upgraded {each}.{caveat}")


def _is_ignored(pin: Pin, chore: Chore) -> bool:
    return any(fnmatchcase(pin.name.lower(), pin.upgrader.normal_name(name.strip())) for name in chore.ignore)


def _versions(upgrades: Sequence[Upgrade]) -> dict[Pin, str]:
    return {pin: each.version for each in upgrades for pin in each.pins}
