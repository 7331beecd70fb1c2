"""`dependencies`: raise pinned versions, find those that break the tests, and adapt the code or leave them out."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from bot.chores import packages
from bot.chores.context import ChoreContext, open_context
from bot.chores.failing import failures
from bot.chores.need import ChoreFinding, NothingToDo, still_wanted, with_remarks
from bot.chores.pins import Pin, is_manifest, is_newer, pins_in
from bot.chores.proving import prove_change
from bot.config.settings import Chore
from bot.core.errors import MiracleError, SetupError
from bot.core.evidence import Finding, Verdict
from bot.core.rendering import render
from bot.core.result import Outcome, Result
from bot.core.task import Task
from bot.core.text import counted, one_line
from bot.guard import is_protected
from bot.guard.manifests import normal_name
from bot.run.job import Job
from bot.run.solve import solve
from bot.suites import Status
from bot.workspace import Tree

_NOT_LISTED = " After `setup` it is not listed as installed, so perhaps no test ran with it."


@dataclass(frozen=True)
class Raise:
    """One package, in every file that pins it."""

    name: str
    version: str
    pins: tuple[Pin, ...]

    def __str__(self) -> str:
        return f"`{self.name}` from {self.pins[0].version} to {self.version}"


@dataclass(frozen=True)
class Trouble:
    reason: str
    output: str = ""  # Of the tests. Without any it did not install, which no change to the code would cure.


def find_raises(chore: Chore, context: ChoreContext, declined: Collection[str]) -> ChoreFinding:
    pins = [pin for pin in _pins(context, context.tree) if not _is_ignored(pin, chore)]
    if not pins:
        raise NothingToDo("No version is pinned in a way that Miracle can raise.")
    context.report(f"Looking up {counted(len({pin.name for pin in pins}), 'package')}")
    latest, unknown = packages.latest_versions(context, pins)
    if not latest:
        name, why = min(unknown.items())
        raise SetupError(f"`{name}` cannot be looked up ({why}). Check that `setup` can reach the package index.")
    groups: dict[tuple[str, str], list[Pin]] = {}
    for pin, version in latest.items():
        if is_newer(version, pin.version):
            groups.setdefault((pin.name, version), []).append(pin)
    raises = {f"{name} {version}": Raise(name, version, tuple(group)) for (name, version), group in groups.items()}
    unseen = f" These could not be looked up: {one_line(', '.join(unknown))}." if unknown else ""
    items = still_wanted(raises, declined, if_none=f"No pinned package has a newer release.{unseen}")
    remarks = [_remark("left_out", f"`{name}` could not be looked up: {why}") for name, why in unknown.items()]
    wanted = [raises[item] for item in items]
    return ChoreFinding(
        items, lambda job: with_remarks(_raise(context, job, wanted), remarks), may_miss_some=bool(unknown)
    )


def _raise(shared: ChoreContext, job: Job, raises: Sequence[Raise]) -> Result:
    with _installing(shared, job, raises) as (context, job):
        troubles: dict[Raise, Trouble] = {}
        safe = _sift(context, [], raises, troubles)
        tried = _adapt(context, job, safe, {each: why for each, why in troubles.items() if why.output})
        if tried and tried.error == "cancelled":
            return tried
        if tried and tried.outcome is Outcome.PATCHED and tried.verdict in (Verdict.PROVEN, Verdict.UNPROVEN):
            result = tried
        else:
            result = _without_troubles(context, job, safe, tried)
        return with_remarks(result, _account(context, result, raises, troubles))


@contextmanager
def _installing(context: ChoreContext, job: Job, raises: Sequence[Raise]) -> Iterator[tuple[ChoreContext, Job]]:
    """Only `setup` puts a new version before the tests, so a project that has none is lent one."""
    if job.settings.setup:
        yield context, job
        return
    setup = packages.install_command(_versions(raises))
    job = replace(job, settings=job.settings.model_copy(update={"setup": setup}))
    with open_context(job, context.revisions) as own:
        try:
            own.health  # noqa: B018 - Runs the setup.
        except SetupError as error:
            raise SetupError(
                f"Put the command that installs the project in `setup`. Miracle guessed: {error}"
            ) from None
        yield own, job


def _sift(
    context: ChoreContext, safe: list[Raise], rest: Sequence[Raise], troubles: dict[Raise, Trouble]
) -> list[Raise]:
    """All that can join the safe ones. Halving finds one bad raise among n in about 2 log n runs."""
    context.report(f"Trying {one_line(', '.join(f'{each.name} {each.version}' for each in rest))}")
    trouble = _trouble(context, [*safe, *rest])
    if trouble is None:
        return [*safe, *rest]
    if len(rest) == 1:
        troubles[rest[0]] = trouble
        return safe
    half = len(rest) // 2
    return _sift(context, _sift(context, safe, rest[:half], troubles), rest[half:], troubles)


def _trouble(context: ChoreContext, raises: Sequence[Raise]) -> Trouble | None:
    try:
        tree = packages.raised_tree(context, _versions(raises))
        with context.dirs(tree):
            base = context.health.run
    except packages.CannotLock as error:
        return Trouble(str(error))
    except SetupError as error:
        return Trouble(f"`setup` fails with it: {one_line(str(error)[-200:])}")
    if base.problem:
        return None  # There is nothing to compare with, as the proof will say.
    broken = {test for test, case in base.cases.items() if case.status is Status.PASSED}
    for _ in range(2):  # A flaky test is not to blame a package.
        run = context.test(tree)
        broken -= {test for test, case in run.cases.items() if case.status is Status.PASSED and not run.problem}
        if not broken or not (run.problem or failures(run)):  # Tests that are only gone are for the proof.
            return None
    reason = f"it breaks {counted(len(broken), 'test')}, such as `{min(broken)}`."
    messages = (f"{case.id}: {case.message}" for case in failures(run).values())
    return Trouble(reason, "\n".join(messages) or run.output or reason)


def _adapt(context: ChoreContext, job: Job, safe: Sequence[Raise], breaking: dict[Raise, Trouble]) -> Result | None:
    if not breaking:
        return None
    with suppress(packages.CannotLock):
        draft = context.workspace.compare(context.tree, packages.raised_tree(context, _versions([*safe, *breaking])))
        text = render("chores/dependencies.md", breaking=breaking)
        return solve(Task(text, revisions=context.revisions, draft=draft.diff, tests_exist=True), job)
    return None


def _without_troubles(context: ChoreContext, job: Job, safe: Sequence[Raise], tried: Result | None) -> Result:
    if safe:
        title = f"Raise {safe[0].name} to {safe[0].version}" if len(safe) == 1 else f"Raise {len(safe)} dependencies"
        result = prove_change(context, job, packages.raised_tree(context, _versions(safe)), title)
    elif tried and job.api_key and tried.outcome in (Outcome.ERROR, Outcome.OUT_OF_BUDGET):
        return tried
    else:
        result = Result(outcome=Outcome.GAVE_UP, reason="Every newer release breaks the tests or does not install.")
    if tried is None:
        return result
    result = with_remarks(result, [_remark("left_out", f"The code was not adapted. {tried.reason}")])
    spent = {name: getattr(tried, name) for name in ("usage", "model", "attempts", "learned")}
    return result.model_copy(update=spent | {"seconds": result.seconds + tried.seconds})


def _account(
    context: ChoreContext, result: Result, raises: Sequence[Raise], troubles: dict[Raise, Trouble]
) -> Iterator[Finding]:
    """Read from the patch itself, since a model may have put a pin back."""
    tree = context.workspace.apply(context.tree, result.patch if result.verdict else b"")
    pinned = {(pin.name, pin.version, pin.path) for pin in _pins(context, tree)}
    made = [each for each in raises if all((each.name, each.version, pin.path) in pinned for pin in each.pins)]
    for each in raises:
        if each not in made:
            why = troubles[each].reason if each in troubles else "the patch does not hold it."
            yield _remark("left_out", f"Not raised: {each}, since {why}")
    untested: set[str] = set()
    with suppress(MiracleError):
        untested = packages.not_installed(context, tree, _versions(made)) if made else set()
    for each in sorted(made, key=lambda each: each.name not in untested):
        caveat = _NOT_LISTED if each.name in untested else ""
        yield _remark("raised", f"Raised {each}.{caveat}")


def _pins(context: ChoreContext, tree: Tree) -> Iterator[Pin]:
    paths, guardrails = set(context.workspace.paths(tree)), context.job.settings.guardrails
    manifests = sorted(path for path in paths if is_manifest(path) and not is_protected(path, guardrails))
    for path, content in list(context.workspace.read_many(tree, manifests)):
        yield from pins_in(path, content, paths)


def _is_ignored(pin: Pin, chore: Chore) -> bool:
    return any(fnmatchcase(pin.name.lower(), normal_name(pin.ecosystem, name.strip())) for name in chore.ignore)


def _versions(raises: Sequence[Raise]) -> dict[Pin, str]:
    return {pin: each.version for each in raises for pin in each.pins}


def _remark(rule: str, message: str) -> Finding:
    return Finding(rule=rule, path="", message=message)
