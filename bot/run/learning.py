"""A run's use of memory: recalling lessons for the model, and learning new ones from a proven patch."""

import posixpath
from collections.abc import Callable, Collection, Iterator
from functools import partial

from bot.core.evidence import Judgement, Verdict
from bot.core.lesson import Lesson, LessonKind
from bot.core.rendering import render
from bot.core.result import Outcome, Result
from bot.core.task import Task
from bot.core.text import one_line, short_digest
from bot.locate.files import Kind, kind_of
from bot.memory.lessons import failure_cue, make_lesson
from bot.run.checkpoint import Checkpoint
from bot.run.job import Job
from bot.workspace import Workspace

MAX_PER_KIND = 3


def recall(job: Job, workspace: Workspace, checkpoint: Checkpoint, failed: Judgement | None = None) -> str:
    """Return the lessons that fit the task, or else the `failed` attempt, as text for a prompt. It may be empty."""
    if not job.memory:
        return ""
    query = "\n".join(_failure_cues(failed)) if failed else checkpoint.task
    lessons = job.memory.recall(query, partial(workspace.paths, checkpoint.start), with_remarks=not failed)
    notes = [lesson.note() for lesson in lessons]
    checkpoint.lessons += [note for note in notes if note not in checkpoint.lessons]
    return job.secrets.redact(render("memory/recalled.md", lessons=notes)) if notes else ""


def learn(task: Task, job: Job, workspace: Workspace, checkpoint: Checkpoint, result: Result) -> Result:
    """Learn from a proven run. Return the result with the lessons that were used and learned."""
    if not job.memory or result.error == "cancelled":
        return result
    if result.outcome is Outcome.PATCHED and result.verdict is Verdict.PROVEN and result.usage.requests:
        job.memory.learn(_new_lessons(task, job, checkpoint, result, partial(workspace.paths, checkpoint.start)))
    learned = job.memory.take_unsaved()
    if not job.memory.waits_for_publisher:
        job.memory.keep(learned)
    return result.model_copy(update={"lessons": tuple(checkpoint.lessons), "learned": learned})


def _new_lessons(
    task: Task, job: Job, checkpoint: Checkpoint, result: Result, paths: Callable[[], Collection[str]]
) -> Iterator[Lesson]:
    headline = one_line(checkpoint.task.strip().partition("\n")[0], 160)
    source = f"issue {task.issue}" if task.issue else f'the task "{one_line(headline, 60)}"'
    this_task = str(task.issue or short_digest(checkpoint.task))
    state = "open" if job.memory and job.memory.waits_for_publisher else "kept"
    changed = _main_files(result.files_modified)

    def lesson(kind: LessonKind, identity: str, cue: str, files: Collection[str], **parts: str) -> Lesson:
        text = render("memory/lesson.md", kind=kind, cue=cue, files=files, **job.secrets.redact_json(parts))
        return make_lesson(kind, identity, text, source, job.secrets, cue=cue, files=files, state=state)

    def cue_of(test: str, message: str) -> str:
        return failure_cue(test, job.secrets.redact(message))

    if checkpoint.start == checkpoint.base:  # A later commit on a pull request says little about the issue.
        rows = result.proof.comparisons
        symptoms = [cue_of(test, rows[test].message) for test in result.proof.fixed[:1] if test in rows]
        words = {"title": result.title or headline, "understanding": result.plan.understanding if result.plan else ""}
        yield lesson("files", this_task, "\n".join([headline, *symptoms]), changed, **words)
    for setback in checkpoint.work.setbacks[-MAX_PER_KIND:]:
        if setback.cure.strip() and (cue := cue_of(setback.test, setback.message)):
            yield lesson("failure", f"{this_task} {setback.test}", cue, changed, cause=setback.cause, cure=setback.cure)
    for test in result.proof.flaky[:MAX_PER_KIND]:
        yield lesson("flaky", test, cue_of(test, ""), _files_of(test, paths()), test=test)


def _failure_cues(judgement: Judgement) -> list[str]:
    proof = judgement.proof
    tests = (*proof.broken[:3], *proof.flaky[:3])
    cues = [failure_cue(test, proof.comparisons[test].message if test in proof.comparisons else "") for test in tests]
    return cues or [failure_cue("", judgement.test_output)]


def _main_files(paths: Collection[str]) -> list[str]:
    """Prefer source files, so that a lesson fades when they are deleted, even if tests and changelog stay."""
    source = [path for path in paths if kind_of(path) is Kind.SOURCE]
    return source or [path for path in paths if kind_of(path) is not Kind.TEST] or list(paths)


def _files_of(test: str, paths: Collection[str]) -> list[str]:
    """Find a test's file from its id. Most runners start the id with the path, written with slashes or dots."""
    dotted = test.replace("/", ".").replace("::", ".") + "."
    return [path for path in paths if dotted.startswith(posixpath.splitext(path)[0].replace("/", ".") + ".")]
