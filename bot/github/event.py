"""`miracle event`: read the event, run its handler, and report the result to the job.

Most events are not for Miracle. To skip them quickly, heavy modules are imported only inside the functions.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from bot.core.errors import SetupError
from bot.git import ask_git
from bot.github.actions import DEFAULT_CONFIG, MODES, ActionInputs, ActionsJob
from bot.github.client.records import BRANCH_PREFIX
from bot.github.trigger import DEFAULT_LABEL, Skip, Trigger, read_trigger

if TYPE_CHECKING:
    from bot.github.status import Ending

MAX_ANNOTATIONS = 9  # GitHub shows ten of each level for a step.


def handle_event(
    environ: Mapping[str, str],
    *,
    mode: str,
    issue: int | None,
    config: str | None,
    out: Path | None,
    overrides: Mapping[str, object],
) -> int:
    """Handle the job's event, and return the exit code."""
    actions, inputs = ActionsJob(environ, out), ActionInputs(mode.strip().lower() or "all", config or None, overrides)
    try:
        actions.remove_output_links()
        try:
            with actions.showing_logs_of("bot.github"):
                ending = _run_handler(actions, inputs, issue)
        except Skip as skip:
            actions.report_skip(str(skip))
            return 0
        return _report(actions, inputs.mode, ending)
    except OSError as error:
        actions.annotate("error", f"The results cannot be written to {actions.out}: {error}")
        return 1


def _run_handler(actions: ActionsJob, inputs: ActionInputs, issue: int | None) -> "Ending":
    """Raise `Skip` if there is nothing to do. Any other error becomes the ending."""
    try:
        if inputs.mode not in MODES:
            raise SetupError(f"There is no mode `{inputs.mode}`. Choose from {', '.join(MODES)}.")
        name, actor = actions.require("GITHUB_EVENT_NAME"), actions.variable("GITHUB_ACTOR")
        trigger = read_trigger(name, actions.payload, mode=inputs.mode, issue=issue, actor=actor)
        if trigger is None:
            _skip_if_no_chores(actions.workspace, inputs)
            from bot.github.handlers.chores import on_schedule

            return on_schedule(actions, inputs)
        _skip_if_not_mentioned(trigger, actions.workspace, inputs)
        if share := actions.variable("MIRACLE_SHARE"):
            from bot.github.handlers.backlog import handle_matrix_job

            return handle_matrix_job(actions, inputs, trigger.number, share)
        from bot.github.handlers.dispatch import dispatch
        from bot.github.session import open_session

        with open_session(actions, inputs) as session:
            return dispatch(session, trigger)
    except Skip:
        raise
    except (Exception, KeyboardInterrupt) as error:
        from bot.github.status import Ending, failure

        return Ending(failure(error))


def _skip_if_no_chores(checkout: Path, inputs: ActionInputs) -> None:
    if inputs.mode == "publish":
        raise Skip("The event names no issue, and chores run only with `mode: all`.")
    can_tell = not inputs.config and ask_git(checkout, "rev-parse", "HEAD")
    if can_tell and "chores" not in _settings_text(checkout, inputs).lower():
        raise Skip("The event names no issue, and the settings list no chores.")


def _skip_if_not_mentioned(trigger: Trigger, checkout: Path, inputs: ActionInputs) -> None:
    """Skip a label, bot or branch that the settings' text does not mention. This is much quicker than parsing it."""
    if inputs.mode == "publish" or Path(inputs.config or DEFAULT_CONFIG).is_absolute():
        return  # The publish job has no checkout, and such a file is not in it.

    def mentions(*words: str) -> bool:
        settings = _settings_text(checkout, inputs).casefold()
        return all(word.casefold() in settings for word in words)

    label, sender = trigger.label, trigger.sender
    if label is not None and label.casefold() != DEFAULT_LABEL and not mentions("label", label):
        raise Skip(f"The label `{label}` is not Miracle's.")
    if sender and sender.is_bot and not mentions("bots", sender.login.removesuffix("[bot]")):
        raise Skip(f"{sender.login} is a bot that `triggers.allowed_bots` does not list.")
    if (run := trigger.green_run or trigger.failed_run) and not (
        run.branch.startswith(BRANCH_PREFIX) or mentions("prefix")
    ):
        raise Skip(f"`{run.branch}` is not one of Miracle's branches.")


def _settings_text(checkout: Path, inputs: ActionInputs) -> str:
    return ask_git(checkout, "cat-file", "blob", f"HEAD:./{inputs.config or DEFAULT_CONFIG}") or ""


def _report(actions: ActionsJob, mode: str, ending: "Ending") -> int:
    """Write the job's summary, outputs, annotations and files. Return the exit code."""
    from bot.core.evidence import REVIEW_RULES, Verdict
    from bot.core.result import Outcome
    from bot.run.outputs import write_outputs

    result = ending.result
    actions.summarise(ending.job_summary())
    actions.set_outputs(result.outcome, result.verdict, result.pull_request)
    fails = result.outcome is Outcome.ERROR or (mode == "verify" and result.verdict is Verdict.FAILED)
    if fails:
        actions.annotate("error", result.reason)
    else:
        headline = " ".join(filter(None, [f"{result.verdict or result.outcome}:", result.reason, result.pull_request]))
        actions.annotate("warning" if result.exit_code else "notice", headline)
    for finding in [finding for finding in result.proof.findings if finding.rule in REVIEW_RULES][:MAX_ANNOTATIONS]:
        actions.annotate("warning", finding.message, path=finding.path)
    write_outputs(result, actions.out, actions.secrets)
    return result.exit_code if fails else 0
