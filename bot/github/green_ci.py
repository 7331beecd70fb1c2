"""Decides whether the project's CI is green on a commit, and really ran the tests there."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bot.core.text import one_line
from bot.git import ask_git
from bot.github.ci import MAX_BYTES
from bot.github.ci_names import ANY_TESTS, NO_TESTS, OTHER_TESTS, without_installs
from bot.github.client.api import Api
from bot.github.client.records import CiRun, text
from bot.github.clone import Clone
from bot.github.trigger import NOT_CI, Skip
from bot.languages.manifests import INSTALLERS

# Such as "Upload test results". GitHub calls a step with no name "Run" and its command or action.
_AROUND_THE_TESTS = re.compile(
    r"(post|set ?up|complete|initiali[sz]e|stop|check ?out|install|cache|upload|download|publish|report)(?![a-z])"
    r"(?!.* and (run )?test)|(?!run ).* (result|report|log|artifact)s?$|run [\w./-]+@\S+$",
    re.IGNORECASE,
)
_STEP_FAILED = re.compile(rb"##\[error\](Process completed with exit code|The action .* has timed out)")


@dataclass(frozen=True)
class _Testing:
    """A step that runs tests, or a whole job if its steps do not tell."""

    run: Any
    job: Any
    step: Any = None

    @property
    def place(self) -> tuple[str, str]:
        """The same for each leg of a matrix."""
        return _job_name(self.job), text(self.step, "name")

    @property
    def conclusions(self) -> set[str]:
        return {text(each, "conclusion") for each in (self.job, self.step or self.job)}

    def __str__(self) -> str:
        return f"`{one_line(': '.join(filter(None, self.place)), 100)}`"


def run_that_tested(api: Api, clone: Clone, commit: str) -> int:
    """Return the id of a run that passed the tests on this fetched commit. Raise `Skip` unless all of CI is green."""
    jobs = [(run, job) for run in _green_runs(api, commit) for job in api.jobs_of_run(int(run["id"]))]
    jobs = [(run, job) for run, job in jobs if _may_test(run, job)]
    found = [each for run, job in jobs for each in _named_as_tests(run, job)]
    if not any(each.conclusions == {"success"} for each in found):
        found += [each for run, job in jobs if _file_has_tests(clone, commit, run) for each in _whole(run, job)]

    passed = [each for each in found if each.conclusions == {"success"}]
    passed_places = {place for each in passed for place in (each.place, (each.place[0], ""))}
    for each in found:
        if each.conclusions - {"success", "skipped"}:
            raise Skip(f"CI's {each} did not pass.")
        if each.place not in passed_places:
            raise Skip(f"CI skipped {each}.")
    main = next((each for each in passed if not re.search(OTHER_TESTS, each.place[0], re.IGNORECASE)), None)
    if main is None:
        raise Skip("No job or step of CI is known to run the project's tests. If one does, put `test` in its name.")
    _skip_if_a_failure_is_hidden(api, clone, commit, passed)
    return int(main.run["id"])


def _green_runs(api: Api, commit: str) -> list[Any]:
    def is_ci(run: CiRun) -> bool:
        return run.commit == commit and run.event not in NOT_CI and not run.is_from_fork_of(api.repository)

    runs = [run for run in api.runs_on(commit) if is_ci(CiRun.read(run))]
    green = [run for run in runs if text(run, "conclusion") == "success"]
    for run in runs:
        state = text(run, "conclusion") or text(run, "status")
        is_replaced = state == "cancelled" and any(each.get("workflow_id") == run.get("workflow_id") for each in green)
        if state not in ("success", "skipped") and not is_replaced:
            raise Skip(f"The run of `{one_line(text(run, 'name'), 100)}` on {commit[:7]} is `{state}`.")
    return [run for run in runs if text(run, "conclusion") in ("success", "skipped")]


def _job_name(job: Any) -> str:
    return text(job, "name").partition(" (")[0]


def _names_tests(words: str) -> bool:
    words = without_installs(words.lower().replace(" and ", " && "))
    return bool(ANY_TESTS.search(words) or any(re.search(each.test_commands, words) for each in INSTALLERS))


def _is_other_work(name: str) -> bool:
    is_only_other = re.search(NO_TESTS, name, re.IGNORECASE) and not ANY_TESTS.search(name)
    return bool(is_only_other or _AROUND_THE_TESTS.match(name))


def _may_test(run: Any, job: Any) -> bool:
    name = _job_name(job)
    return not _is_other_work(name) and (_names_tests(name) or not _is_other_work(text(run, "name")))


def _own_steps(job: Any) -> list[Any]:
    return [step for step in job.get("steps") or () if not _is_other_work(text(step, "name"))]


def _named_as_tests(run: Any, job: Any) -> Iterator[_Testing]:
    name = _job_name(job)
    if steps := [step for step in _own_steps(job) if _names_tests(text(step, "name"))]:
        yield from (_Testing(run, job, step) for step in steps)
    elif _names_tests(name):
        yield from _whole(run, job) or [_Testing(run, job, step) for step in job["steps"]]
    elif name.lower() == "build" and text(job, "conclusion") == "skipped":  # It lists no steps, and may hold the tests.
        yield _Testing(run, job)


def _whole(run: Any, job: Any) -> list[_Testing]:
    """Any of the job's steps may be the one that tests."""
    return [_Testing(run, job, step) for step in _own_steps(job)] if job.get("steps") else [_Testing(run, job)]


def _file_has_tests(clone: Clone, commit: str, run: Any) -> bool:
    """A step's name hides its command. A workflow that is newer than the branch cannot be read, and is trusted."""
    content = clone.read(commit, text(run, "path").partition("@")[0])
    scripts = re.sub(r"(?m)(^|\s)#.*", "", (content or b"").decode(errors="replace"))
    return content is None or any(_names_tests(line) and not _is_other_work(line) for line in scripts.splitlines())


def _skip_if_a_failure_is_hidden(api: Api, clone: Clone, commit: str, passed: Sequence[_Testing]) -> None:
    """The API calls a step that failed under `continue-on-error` a success. Only the log tells."""
    is_used = ask_git(clone.path, "grep", "-lF", "continue-on-error", commit, "--", ".github")
    doubtful = {int(each.job["id"]): each for each in passed if is_used or each.run.get("referenced_workflows")}
    for job_id, each in doubtful.items():
        log, name = api.download("jobs", job_id, MAX_BYTES), one_line(text(each.job, "name"), 100)
        if not 0 < len(log) < MAX_BYTES:
            raise Skip(f"CI's `{name}` may hide a failure with `continue-on-error`, and its log cannot be read.")
        if _STEP_FAILED.search(log):
            raise Skip(f"A step of CI's `{name}` failed under `continue-on-error`.")
