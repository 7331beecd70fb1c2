"""What the handlers work with: the job, the clone, the API and the settings. Each is opened when it is first used."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from bot.config.settings import PullRequestSettings, Settings, TriggerSettings
from bot.config.settings_file import SETTINGS_PATH, parse_settings
from bot.core.errors import MiracleError, SetupError
from bot.core.scratch import scratch_folder
from bot.github.actions import ActionInputs, ActionsJob
from bot.github.branch import Route
from bot.github.client.api import Api
from bot.github.client.records import optional, text
from bot.github.client.transport import Transport
from bot.github.clone import Clone
from bot.github.lessons import ReviewReader
from bot.github.preflight import reason_not_to_target
from bot.github.publish import Publisher
from bot.github.storage import RefStore
from bot.memory import Memory, open_memory
from bot.run.job import Job, Progress
from bot.workspace import find_checkout


class Session:
    def __init__(self, actions: ActionsJob, inputs: ActionInputs, scratch: Path, settings: Settings | None) -> None:
        self.actions, self.inputs, self.scratch, self._given_settings = actions, inputs, scratch, settings
        self.clone = Clone(
            scratch / "clone",
            f"{actions.repository_url}.git",
            actions.token,
            checkout=actions.workspace,
            default_branch=text(actions.payload, "repository.default_branch"),
        )

    @cached_property
    def api(self) -> Api:
        actions = self.actions
        if not actions.token:
            raise SetupError("GITHUB_TOKEN is not set. Pass the job's token as the `github-token` input.")
        if not actions.api_url.startswith(("https://", "http://")):
            raise SetupError(f"GITHUB_API_URL is `{actions.api_url}`. It must start with https://.")
        return Api(Transport(actions.api_url, actions.token), actions.repository)

    @cached_property
    def publisher(self) -> Publisher:
        actions = self.actions
        details = optional(actions.payload, "repository")
        return Publisher(self.clone, self.api, actions.secrets, self.pull_requests, actions.repository_url, details)

    @property
    def settings(self) -> Settings:
        if isinstance(self._settings, MiracleError):
            raise self._settings
        return self._settings

    @property
    def triggers(self) -> TriggerSettings:
        """The defaults apply while the settings are broken, so that a maintainer can be told about the error."""
        return TriggerSettings() if isinstance(self._settings, MiracleError) else self._settings.triggers

    @property
    def pull_requests(self) -> PullRequestSettings:
        """As with `triggers`, the defaults apply while the settings are broken."""
        return PullRequestSettings() if isinstance(self._settings, MiracleError) else self._settings.pull_request

    def route(self, asked: str = "") -> Route:
        """Return where new work goes. `asked` is the base that a command named."""
        settings = self.settings.pull_request
        target = asked or (settings.base or "").strip().removeprefix("refs/heads/") or self.clone.default_branch
        if reason := reason_not_to_target(self.clone, target, settings.branch_prefix):
            where = "`--base`" if asked else "`pull_request.base`, or the action's `base` input"
            raise SetupError(f"{reason} Correct {where}.")
        return Route(target, settings.branch_prefix, is_asked=bool(asked))

    def open_memory(self, this_pull: int | None = None) -> Memory | None:
        """Open the lessons for a run, which leaves storing them to `keep_lessons`."""
        actions, store = self.actions, RefStore(self.clone)
        memory = open_memory(self.settings.memory, actions.secrets, actions.variable, actions.repository, store)
        reviews = ReviewReader(self.api, self.clone, actions.secrets, this_pull)
        return memory and replace(memory, waits_for_publisher=True, this_pull=this_pull, news=reviews.news)

    def job(self, progress: Callable[[Progress], None] = lambda step: None, memory: Memory | None = None) -> Job:
        """Return a job for `bot.run`, with an empty state folder. Its progress also goes to the job's log."""
        actions = self.actions
        try:
            checkout = find_checkout(actions.workspace)
        except SetupError:
            raise SetupError("The job has no checkout. Add an `actions/checkout` step before Miracle's.") from None

        def log(step: Progress) -> None:
            actions.log(f"{step.state}: {step.message}")

        def log_and_show(step: Progress) -> None:
            log(step)
            progress(step)

        return Job(
            checkout,
            actions.out,
            Path(tempfile.mkdtemp(prefix="state-", dir=self.scratch)),
            self.settings,
            actions.secrets,
            progress=log_and_show,
            warn=log,
            memory=memory,
        ).with_accounts(actions.variable)

    @cached_property
    def _settings(self) -> Settings | MiracleError:
        if self._given_settings:
            return self._given_settings
        given = {key: value for key, value in self.inputs.overrides.items() if value not in (None, "")}
        overrides = {"model.name": self.actions.variable("MIRACLE_MODEL"), **given}
        path, workspace = Path(self.inputs.config or SETTINGS_PATH), self.actions.workspace
        path = path.relative_to(workspace) if path.is_relative_to(workspace) else path
        try:
            settings = parse_settings(self._read_settings_file(path), str(path), overrides)
        except MiracleError as error:
            return error
        protected = (*settings.guardrails.protected_paths, str(path))
        guardrails = settings.guardrails.model_copy(update={"protected_paths": protected})
        return settings.model_copy(update={"guardrails": guardrails}) if self.inputs.config else settings

    def _read_settings_file(self, path: Path) -> bytes | None:
        """Read from the default branch, never from the checkout, which may hold a pull request's code."""
        clone = self.clone
        if path.is_absolute():
            content = path.read_bytes() if path.is_file() else None
        else:
            content = clone.read(clone.branch_tip(clone.default_branch), path.as_posix())
        if content is None and self.inputs.config:
            where = "on this machine" if path.is_absolute() else f"on `{clone.default_branch}`"
            raise SetupError(f"There is no settings file `{path}` {where}. Add it, or correct the `config` input.")
        return content


@contextmanager
def open_session(actions: ActionsJob, inputs: ActionInputs, settings: Settings | None = None) -> Iterator[Session]:
    """`settings` replaces the settings file, for a run that gets a share of the chores' budget."""
    with scratch_folder() as scratch:
        yield Session(actions, inputs, scratch, settings)
