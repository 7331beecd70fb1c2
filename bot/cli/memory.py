"""`miracle memory`: list and forget lessons, both this machine's and those that the action keeps on the ref."""

import json
import os
from argparse import Namespace
from collections.abc import Mapping

from bot.cli.arguments import print_error
from bot.cli.local import local_job
from bot.cli.terminal import Terminal
from bot.core.errors import MiracleError, SetupError
from bot.core.lesson import Lesson
from bot.core.markdown import log_line
from bot.core.scratch import scratch_folder
from bot.core.text import counted
from bot.github.clone import clone_of_origin
from bot.github.storage import LESSONS_REF, RefStore
from bot.memory import MemoryStore
from bot.memory.lessons import has_faded
from bot.run.job import Job
from bot.workspace.checkout import Repository

_LISTED = {"id", "kind", "text", "source", "learned", "files", "pull"}

Found = list[tuple[str, Lesson]]  # Each with the place that keeps it.


def memory(options: Namespace) -> int:
    forgets = options.action == "forget"
    if forgets == (not options.ids and not options.all) or (options.ids and options.all):
        raise SetupError("Write `miracle memory list`, `miracle memory forget ID…` or `miracle memory forget --all`.")
    with scratch_folder() as scratch:
        job = local_job(options, Terminal(), out=scratch)
        if not job.memory:
            raise SetupError("Memory is off, since `memory.store` is none.")
        is_file = job.settings.memory.store == "file"
        stores = {"this machine" if is_file else "PostgreSQL": job.memory.store}
        if is_file and not options.local and (clone := clone_of_origin(job.checkout, job.out / "clone", os.environ)):
            stores[LESSONS_REF] = RefStore(clone)
        found, all_answered = _read(stores, job, erases=options.all)
        if forgets:
            _forget(stores, found if options.all else _named(found, options.ids))
        else:
            _list(found, job, options)
    return 1 if forgets and options.all and not all_answered else 0


def _read(stores: Mapping[str, MemoryStore], job: Job, *, erases: bool) -> tuple[Found, bool]:
    """Return the lessons, and whether every store answered. Local lessons are found even when offline.

    `erases` first removes what cannot be read, since that has no id to be forgotten by.
    """
    found: Found = []
    for place, store in stores.items():
        try:
            if erases and (erased := store.erase_unreadable()):
                print(f"Erased {counted(erased, 'unreadable lesson')} on {place}.")
            found += [(place, lesson) for lesson in store.read(print_error).values() if lesson.state != "forgotten"]
        except MiracleError as error:
            print_error(job.secrets.redact(_local_advice(error)))
            return found, False
    return found, True


def _list(found: Found, job: Job, options: Namespace) -> None:
    paths = set(Repository.at(job.checkout).git.within(job.checkout).fields("ls-files", "-z"))
    marked = [(place, lesson, has_faded(lesson, paths)) for place, lesson in found]
    shown = sorted((each for each in marked if options.faded or not each[2]), key=lambda each: each[1].learned)
    if options.json:
        rows = [each.model_dump(include=_LISTED) | {"store": place, "faded": faded} for place, each, faded in shown]
        print(json.dumps(rows, indent=2))
        return
    for place, lesson, faded in shown:
        facts = [lesson.kind, lesson.learned[:10], f"from {lesson.source}", f"kept on {place}", "faded" * faded]
        print(log_line(f"{lesson.id}  {', '.join(filter(None, facts))}"), log_line(f"    {lesson.text}"), sep="\n")
    hidden = len(found) - len(shown)
    print(f"{counted(len(shown), 'lesson')}." + (f" --faded also shows {hidden:,} no longer used." if hidden else ""))


def _named(found: Found, typed: list[str]) -> Found:
    """Return the lessons with these ids. If one id is unknown, raise, so that nothing is forgotten."""
    ids = {word.casefold() for words in typed for word in words.replace(",", " ").split()}
    if unknown := sorted(ids - {lesson.id for _, lesson in found}):
        raise SetupError(f"There is no lesson `{unknown[0]}`, so nothing was forgotten. See `miracle memory list`.")
    return [each for each in found if each[1].id in ids]


def _forget(stores: Mapping[str, MemoryStore], chosen: Found) -> None:
    for place, store in stores.items():
        if markers := [lesson.forgotten() for kept_on, lesson in chosen if kept_on == place]:
            try:
                store.write(markers)
            except MiracleError as error:
                raise MiracleError(_local_advice(error)) from None
            print(f"Forgot {counted(len(markers), 'lesson')} on {place}.")
    if not chosen:
        print("There is nothing to forget.")


def _local_advice(error: MiracleError) -> str:
    """Replace the advice in git's error, which is for a workflow, with advice for a local user. Raise other errors."""
    if not str(error).startswith("`git "):
        raise error
    cause = str(error).partition(" Give the job")[0].rstrip(".")
    return (
        f"The action's lessons on `origin` are out of reach: {cause}. "
        "Check your access to it, or set GITHUB_TOKEN. --local leaves them out."
    )
