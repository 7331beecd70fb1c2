"""The commands that work on a local checkout with a sandbox: `fix`, `verify`, `demo` and `mcp`."""

import os
import re
import shutil
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from bot.cli.arguments import read_input, typed_issue
from bot.cli.local import local_job, output_folder
from bot.cli.terminal import Terminal
from bot.config.plan_file import MAX_BYTES, plan_as_task, read_plan, template_plan
from bot.core.atomic import change_files
from bot.core.errors import MiracleError, SetupError, WriteError
from bot.core.evidence import Finding
from bot.core.plan import Plan
from bot.core.rendering import template_path
from bot.core.result import Outcome, Result
from bot.core.scratch import scratch_folder
from bot.core.secrets import Secrets
from bot.core.signals import handled
from bot.core.task import Image, Task
from bot.core.text import short_digest
from bot.git import Git
from bot.mcp import require_package
from bot.run.checkpoint import CHECKPOINT, SAVED_PLAN, Checkpoint, load
from bot.run.earlier import EARLIER, content_of, copy_of, is_among
from bot.run.job import Job
from bot.run.outputs import EARLIER_PATCH, OUTPUTS, PATCH, SAVED_EDITS, TRANSCRIPT, clear_outputs, written
from bot.run.own_files import claim
from bot.run.results import error_fields, error_result
from bot.run.solve import solve
from bot.run.verify import verify as verify_change
from bot.sandbox import open_sandbox
from bot.workspace import apply_to_checkout, read_committed

MAX_PATCH_BYTES = 100_000_000
_STAYS_AS = {"patch": PATCH, "replay": TRANSCRIPT, "plan": SAVED_PLAN}  # By flag.


def _run_and_show(options: Namespace, work: Callable[[Job, Terminal], Result], checkout: Path | None = None) -> int:
    """Do a command's work, and show its result. An error before the run is a result too."""
    out, terminal, flags = output_folder(options.out), Terminal(), vars(options)
    copies = set(out.glob(EARLIER))
    inputs = _claim_outputs(options, out, OUTPUTS + (SAVED_PLAN,) * flags.get("dry_run", False))
    earlier_transcript = copy_of(out / TRANSCRIPT)
    try:
        result = work(replace(local_job(options, terminal, out, checkout), inputs=inputs), terminal)
    except (MiracleError, OSError, KeyboardInterrupt) as error:
        with suppress(WriteError):  # The write reports it.
            clear_outputs(out, inputs)
        result = written(error_result(error), out, Secrets.from_environment(os.environ), inputs)
    finally:
        terminal.pause()
    with suppress(KeyboardInterrupt):  # It is too late to cancel.
        if not content_of(out / TRANSCRIPT):  # A run that asked no model must not wipe out what was paid for.
            with suppress(WriteError):
                change_files(earlier_transcript)
        terminal.show(result, out, applied=result.outcome is Outcome.PATCHED and flags.get("apply", False))
        if result.outcome is Outcome.ERROR and EARLIER_PATCH in result.warnings:
            terminal.say(EARLIER_PATCH.message)
        for copy in sorted(set(out.glob(EARLIER)) - copies):
            terminal.say(f"A file that was in the way is kept as {copy}")
    return result.exit_code


def _claim_outputs(options: Namespace, out: Path, names: Sequence[str]) -> tuple[Path, ...]:
    """Return the inputs that are also the output of their kind. They stay as they are, and so need no claim."""
    given = {flag: Path(path) for flag in (*_STAYS_AS, "issue_file", "config") if (path := vars(options).get(flag))}
    stay = [name for flag, name in _STAYS_AS.items() if flag in given and is_among(out / name, [given[flag]])]
    claim(out, [name for name in names if name not in stay], options.repo or Path.cwd(), given.values())
    return tuple(out / name for name in stay)


def fix(options: Namespace) -> int:
    return _run_and_show(options, partial(_fix, options))


def _fix(options: Namespace, job: Job, terminal: Terminal) -> Result:
    resume = options.resume or bool(options.approve)
    task, state = _task(options, job, resume)
    job = replace(job, state=state)
    result = solve(task, job, resume=resume, approved=options.approve, replay=options.replay)
    try:
        while result.outcome is Outcome.AWAITING_APPROVAL and terminal.approves(result.approvals):
            approved = [each.id for each in result.approvals]
            result = solve(task, job, resume=True, approved=approved, replay=options.replay)
        if options.apply and result.outcome is Outcome.PATCHED:
            with handled(lambda number, frame: None):  # The work is done, so there is nothing left to cancel.
                apply_to_checkout(job.checkout, result.patch)
    except (MiracleError, OSError, KeyboardInterrupt) as error:
        fields = error_fields(error)
        fields["reason"] += f" The patch is in {job.out / PATCH}" * bool(result.patch)
        return written(result.model_copy(update=fields), job.out, job.secrets)
    return result


def _task(options: Namespace, job: Job, resume: bool) -> tuple[Task, Path]:
    """Return the task that the flags describe, and the folder that holds its state."""
    tasks = job.state / short_digest(str(job.checkout))
    plan, text = _supplied_plan(options, job), typed_issue(options)
    images = _typed_images(text)
    omissions: tuple[Finding, ...] = ()
    if options.issue:
        from bot.github.local_issue import LocalGitHub

        request = LocalGitHub(job.checkout, os.environ).request(options.issue)
        omissions = request.omissions
        text, images = f"{request.text}\n\n{text}".strip(), (*_downloaded(request.images, job), *images)
    if plan or text:
        # A plan's folder is named after its path, so that an edited plan can be resumed.
        name = f"{options.plan.resolve()} {options.var} {text}" if plan else text
        text = plan_as_task(plan) if plan and not text else text
        task = Task(text, options.issue, plan_only=options.dry_run, plan=plan, images=images, omissions=omissions)
        return task, tasks / short_digest(job.secrets.redact(name))
    if not resume:
        ways = 'Give its text (miracle fix "…"), --issue-file F, --issue N or --plan F.'
        raise SetupError(f"There is no issue to fix. {ways}")
    latest = max(tasks.glob(f"*/{CHECKPOINT}"), key=lambda path: path.stat().st_mtime, default=None)
    if not (latest and (saved := load(Checkpoint, latest))):
        raise SetupError("There is no run to resume in this checkout. Start one by giving the issue.")
    plan = saved.work.plan if saved.work.has_supplied_plan else None
    return Task(saved.task, plan_only=options.dry_run, plan=plan, images=_downloaded(saved.images, job)), latest.parent


def _typed_images(text: str) -> tuple[Image, ...]:
    if not re.search(r"!\[|<|://", text):  # It shows no image, so the Markdown parser need not be loaded.
        return ()
    from bot.github.reading.images import distinct, images_in

    return distinct(images_in(text, "only an issue's attachments are downloaded. Give --issue N, or describe it"))


def _downloaded(images: tuple[Image, ...], job: Job) -> tuple[Image, ...]:
    if all(image.problem for image in images):
        return images
    from bot.github.local_issue import LocalGitHub

    return LocalGitHub(job.checkout, os.environ).download(images)


def _supplied_plan(options: Namespace, job: Job) -> Plan | None:
    if malformed := [pair for pair in options.var if "=" not in pair or not options.plan]:
        raise SetupError(f"--var {malformed[0]} is not understood. Give --plan F --var NAME=VALUE.")
    if not options.plan:
        return None
    variables = dict(pair.split("=", 1) for pair in options.var)
    if options.plan.is_file() or not re.fullmatch(r"\w[\w-]*", str(options.plan)):
        return read_plan(read_input(options.plan, "--plan", MAX_BYTES), str(options.plan), variables)
    return template_plan(lambda path: read_committed(job.checkout, "HEAD", path), str(options.plan), variables)


def verify(options: Namespace) -> int:
    def prove(job: Job, terminal: Terminal) -> Result:
        patch = read_input(options.patch, "--patch", MAX_PATCH_BYTES) if options.patch else None
        return verify_change(job, base=options.base, patch=patch)

    return _run_and_show(options, prove)


def demo(options: Namespace) -> int:
    with scratch_folder() as scratch:
        project, ignore = scratch / "invoices", shutil.ignore_patterns("__pycache__")
        shutil.copytree(template_path("demo/project"), project, ignore=ignore, copy_function=shutil.copyfile)
        git = Git.online(project).with_variables(GIT_CONFIG_NOSYSTEM="1")
        git = git.with_config({"user.name": "Miracle", "user.email": "demo@example.invalid"})
        for step in (["init"], ["add", "."], ["commit", "--message=Split invoices"]):
            git.run(*step)
        return _run_and_show(options, _solve_demo, project)


def _solve_demo(job: Job, terminal: Terminal) -> Result:
    job = replace(job, state=job.checkout.with_name("state"), memory=None)
    issue = template_path("demo/issue.md").read_text()
    terminal.say(f"The issue: {issue}", "bold")
    if job.api_key or job.base_url or job.anthropic:
        terminal.say(f"Asking {job.settings.model.name} to fix it.\n")
        return solve(Task(issue), job)
    terminal.say(
        "No OPENAI_API_KEY, ANTHROPIC_API_KEY or OPENAI_BASE_URL is set, so the model's part is replayed from a "
        "bundled, scripted transcript. The test runs and the proof are real.\n"
    )
    return solve(Task(issue), _with_working_sandbox(job, terminal), replay=template_path("demo/transcript.jsonl"))


def _with_working_sandbox(job: Job, terminal: Terminal) -> Job:
    """Fall back to no sandbox. That is safe only for the replay, since all that it runs ships with Miracle."""
    if job.settings.sandbox.kind:
        return job
    try:
        with open_sandbox(job.settings.sandbox, job.checkout):
            return job
    except SetupError as error:
        terminal.say(f"{error}\nThe bundled replay will run with no sandbox (`none`). A real run would stop here.\n")
    sandbox = job.settings.sandbox.model_copy(update={"kind": "none"})
    return replace(job, settings=job.settings.model_copy(update={"sandbox": sandbox}))


def mcp(options: Namespace) -> int:
    require_package("`miracle mcp`")
    if options.config == "-":
        raise SetupError("Standard input carries the protocol. Give --config the path of a file.")
    log = Terminal(sys.stderr)  # Standard output carries the protocol.
    job = local_job(options, log)
    _claim_outputs(options, job.out, (*OUTPUTS, SAVED_EDITS))
    from bot.serve.server import serve

    if sys.stdin.isatty():
        log.say("This is a server for an editor to start. It is waiting for MCP messages; Ctrl-C ends it.")
    serve(job, may_apply=options.apply, approved=options.approve)
    if not options.out:
        with suppress(OSError):  # Editors start servers that they never use.
            job.out.rmdir()
    return 0
