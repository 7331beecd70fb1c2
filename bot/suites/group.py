"""Several suites of one project, which run one after another and report as one."""

from collections.abc import Sequence
from dataclasses import replace

from bot.core.sandbox_dirs import SandboxDirs
from bot.suites.cases import EVERYTHING, Case, Selection, Status, SuiteRun, Uncovered, clip, numbered
from bot.suites.execution import Execution
from bot.suites.pace import Pace
from bot.suites.project import Project
from bot.suites.runner import OUTPUT_LIMIT, Canary, Results, SuiteRunner


class SuiteGroup(SuiteRunner):
    """A test file that two suites report on belongs to the one in the deeper folder, which is set up for it."""

    def __init__(self, project: Project, suites: Sequence[SuiteRunner]) -> None:
        super().__init__(project, suites[0].sandbox)
        self._suites = tuple(suites)
        self._deepest_first = sorted(suites, key=lambda suite: -len(suite.project.rooted("x")))
        self.selects = any(suite.selects for suite in suites)
        self.isolates_files = all(suite.isolates_files for suite in suites)
        self.lists = any(map(self._follows_pace, suites))

    @property
    def suites(self) -> Sequence[SuiteRunner]:
        return self._suites

    @property
    def name(self) -> str:
        return self._suites[0].name

    def describe(self) -> str:
        return "; ".join(suite.describe() for suite in self._suites if suite.name != "none")

    def local(self, path: str) -> str:
        return next(filter(None, (suite.project.local(path) for suite in self._deepest_first)), path)

    def collects(self, path: str) -> bool:
        return any(suite.collects(path) for suite in self._suites)

    def configures(self, path: str) -> bool:
        return any(suite.configures(path) for suite in self._near(path))

    def needs_setup(self, path: str) -> bool:
        return any(suite.needs_setup(path) for suite in self._near(path))

    def make_canary(self, dirs: SandboxDirs, near: Sequence[str] = ()) -> Canary | None:
        suites = (suite for suite in self._deepest_first for path in near if self._runs(suite, path))
        return next((suite for suite in suites if suite.name != "none"), self._suites[0]).make_canary(dirs, near)

    def execute(self, execution: Execution) -> Results:
        raise NotImplementedError("Each suite makes its own execution.")

    def run(
        self,
        dirs: SandboxDirs,
        selection: Selection = EVERYTHING,
        *,
        timeout: float | None = None,
        test_timeout: float | None = None,
        cover: Sequence[str] = (),
        pace: Pace | None = None,
    ) -> SuiteRun:
        runs: dict[SuiteRunner, SuiteRun] = {}
        for suite in self._suites:
            if (share := self._share(suite, selection)) is not None and _is_there(suite, dirs):
                limit = min(timeout or suite.project.settings.timeout, suite.project.settings.timeout)
                own = pace if not pace or self._follows_pace(suite) else Pace(pace.deadline, keeps_part=False)
                runs[suite] = suite.run(dirs, share, timeout=limit, test_timeout=test_timeout, cover=cover, pace=own)
        return self._merged(runs)

    def _near(self, path: str) -> list[SuiteRunner]:
        """The suites whose folder holds this file, or lies below the file's own, as with a workspace's lock."""
        folder = path[: path.rfind("/") + 1]
        return [s for s in self._suites if s.project.local(path) or s.project.rooted("x").startswith(folder)]

    def _runs(self, suite: SuiteRunner, path: str) -> bool:
        """A file that no suite collects may have tests inside its source."""
        return suite.collects(path) or bool(suite.project.local(path) and not self.collects(path))

    def _share(self, suite: SuiteRunner, selection: Selection) -> Selection | None:
        """The suite's part of a selection, or None. Two calls of one tool in one folder run whole, and together.

        Their arguments say which files each is for, and a selection would replace those.
        """
        twins = self._twins(suite)
        files = [file for file in selection.files if any(self._runs(twin, file) for twin in twins)]
        cases = [case for case in selection.cases if case.suite in (twin.title for twin in twins)]
        if selection and not (files or cases):
            return None
        return Selection(files, cases) if len(twins) == 1 and suite.selects else EVERYTHING

    def _follows_pace(self, suite: SuiteRunner) -> bool:
        return suite.lists and len(self._twins(suite)) == 1

    def _twins(self, suite: SuiteRunner) -> list[SuiteRunner]:
        return [other for other in self._alike(suite) if other.project.rooted("") == suite.project.rooted("")]

    def _alike(self, suite: SuiteRunner) -> list[SuiteRunner]:
        return [other for other in self._suites if type(other) is type(suite)]

    def _merged(self, runs: dict[SuiteRunner, SuiteRun]) -> SuiteRun:
        cases: list[Case] = []
        exit_codes: dict[str, int] = {}
        owners: dict[str | None, str] = {}  # From a file to the folder of the suite that reported on it.
        for suite in (suite for suite in self._deepest_first if suite in runs and not runs[suite].problem):
            run, folder = runs[suite], suite.project.settings.directory
            own = [c for c in run.cases.values() if not c.file or owners.setdefault(c.file, folder) == folder]
            cases += (replace(case, id=self._unique_id(suite, case), suite=suite.title) for case in own)
            fails_elsewhere = _has_failure(list(run.cases.values())) and not _has_failure(own)
            exit_codes[suite.title] = 0 if fails_elsewhere else run.exit_code
        unusable = {suite.title: run.problem for suite, run in runs.items() if run.problem}
        first = next((run for suite, run in runs.items() if suite.name != "none"), None) or next(
            iter(runs.values()), None
        )
        failed = first if not exit_codes else None
        return SuiteRun(
            numbered(cases),
            failed.exit_code if failed else next(filter(None, exit_codes.values()), 0),
            clip("\n\n".join(f"# {s.title}\n{run.output}" for s, run in runs.items() if run.output), OUTPUT_LIMIT),
            "; ".join(_in_folder(suite, run.command) for suite, run in runs.items() if run.command),
            sum(run.seconds for run in runs.values()),
            problem=failed.problem if failed else None,
            timed_out=any(run.timed_out for run in runs.values()),
            cannot_start=bool(failed and failed.cannot_start),
            stale=next(filter(None, (run.stale for run in runs.values())), None),
            uncovered=_uncovered_by_all([run.uncovered for run in runs.values() if run.uncovered is not None]),
            exit_codes=exit_codes,
            unusable=unusable,
            was_killed=any(run.was_killed for run in runs.values()),
            hit_deadline=any(run.hit_deadline for run in runs.values()),
            may_split=self.lists and all(run.may_split for suite, run in runs.items() if self._follows_pace(suite)),
            memory=max((run.memory for run in runs.values()), default=0),
        )

    def _unique_id(self, suite: SuiteRunner, case: Case) -> str:
        """Ids start at the suite's folder, so two suites of one kind could share them."""
        folder = suite.project.rooted("x").removesuffix("x")
        return case.id if len(self._alike(suite)) == 1 or case.id.startswith(folder) else folder + case.id


def _is_there(suite: SuiteRunner, dirs: SandboxDirs) -> bool:
    """False in a tree from before the suite's project was added, or after it was removed."""
    markers = [name for name in suite.project_files if suite.project.has(name)]
    return not markers or any((dirs.tree / suite.project.rooted(name)).is_file() for name in markers)


def _has_failure(cases: Sequence[Case]) -> bool:
    return any(case.status is Status.FAILED for case in cases)


def _in_folder(suite: SuiteRunner, command: str) -> str:
    directory = suite.project.settings.directory
    return command if directory == "." else f"(cd {directory} && {command})"


def _uncovered_by_all(measured: Sequence[Uncovered]) -> Uncovered | None:
    merged: dict[str, frozenset[int]] = {}
    for path, lines in (item for each in measured for item in each.items()):
        merged[path] = lines & merged.get(path, lines)
    return merged if measured else None
