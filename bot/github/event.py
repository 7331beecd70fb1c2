"""`miracle event`. Until it knows that an event may be for Miracle, it imports only the standard library."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from bot.core.errors import MiracleError, SetupError
from bot.github.git import ask_git
from bot.github.options import DEFAULT_CONFIG, MODES, Options
from bot.github.runner import Runner
from bot.github.skipped import report_skip
from bot.github.trigger import NoIssue, Skip, Trigger, read_trigger, screen

if TYPE_CHECKING:
    from bot.github.endings import Ending

_CHORE_EVENTS = ("schedule", "workflow_dispatch")


def handle_event(
    environ: Mapping[str, str],
    *,
    mode: str,
    issue: int | None,
    config: str | None,
    out: Path | None,
    overrides: Mapping[str, object],
) -> int:
    """Returns the exit code."""
    runner, options = Runner(environ, out), Options(mode.strip().lower() or "all", config or None, overrides)
    try:
        # The folder may be an artifact, and no output is to be written through a link in it.
        for link in filter(Path.is_symlink, runner.out.glob("*")):
            link.unlink()
        return _handle(runner, options, issue)
    except OSError as error:
        runner.annotate("error", f"The results cannot be written to {runner.out}: {error}")
        return 1


def _handle(runner: Runner, options: Options, issue: int | None) -> int:
    try:
        trigger = _trigger(runner, options, issue)
        from bot.github.conclude import conclude

        return conclude(runner, options.mode, lambda: _respond(runner, options, trigger))
    except Skip as skip:
        report_skip(runner, str(skip))
        return 0


def _trigger(runner: Runner, options: Options, issue: int | None) -> Trigger | MiracleError | None:
    """None stands for the chores."""
    try:
        if options.mode not in MODES:
            raise SetupError(f"There is no mode `{options.mode}`. Choose from {', '.join(MODES)}.")
        name, actor = runner.require("GITHUB_EVENT_NAME"), runner.variable("GITHUB_ACTOR")
        trigger = read_trigger(name, runner.payload, mode=options.mode, issue=issue, actor=actor)
    except NoIssue:
        if name not in _CHORE_EVENTS:
            raise
        _screen_chores(runner, options)
        return None
    except MiracleError as error:
        return error
    if _can_screen(options):
        screen(trigger, lambda: _settings_text(runner, options) or "")
    return trigger


def _screen_chores(runner: Runner, options: Options) -> None:
    if options.mode == "publish":
        raise Skip("The event names no issue, and chores run only with `mode: all`.")
    has_checkout = _can_screen(options) and ask_git(runner.workspace, "rev-parse", "HEAD")
    if has_checkout and not options.config and "chores" not in (_settings_text(runner, options) or "").lower():
        raise Skip("The event names no issue, and the settings list no chores.")


def _can_screen(options: Options) -> bool:
    """The publish job has no checkout to look in."""
    return options.mode != "publish" and not Path(options.config or DEFAULT_CONFIG).is_absolute()


def _settings_text(runner: Runner, options: Options) -> str | None:
    return ask_git(runner.workspace, "cat-file", "blob", f"HEAD:./{options.config or DEFAULT_CONFIG}")


def _respond(runner: Runner, options: Options, trigger: Trigger | MiracleError | None) -> "Ending":
    if isinstance(trigger, MiracleError):
        raise trigger
    if trigger is None:
        from bot.github.upkeep.schedule import on_schedule

        return on_schedule(runner, options)
    if share := runner.variable("MIRACLE_SHARE"):
        from bot.github.upkeep.backlog import take_share

        return take_share(runner, options, trigger.number, share)
    from bot.github.respond import respond
    from bot.github.session import open_session

    with open_session(runner, options) as session:
        return respond(session, trigger)
