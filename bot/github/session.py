"""One job's hold on the repository: its default branch, its settings and a place to work."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from bot.config.settings import Settings, TriggerSettings
from bot.config.settings_file import SETTINGS_PATH, parse_settings
from bot.core.errors import MiracleError, SetupError
from bot.github.api import Api
from bot.github.clone import Clone
from bot.github.lesson_store import LESSONS_REF
from bot.github.lessons import action_memory
from bot.github.options import Options
from bot.github.records import text
from bot.github.runner import Runner
from bot.github.transport import Transport
from bot.memory import Memory
from bot.run.job import Job, Progress
from bot.workspace import find_checkout


class Session:
    def __init__(self, runner: Runner, options: Options, scratch: Path) -> None:
        self.runner, self.options, self.scratch = runner, options, scratch
        self.state = scratch / "state"
        self.state.mkdir()
        self.clone = Clone(scratch / "clone", f"{runner.repository_url}.git", runner.token)
        self.clone.borrow(runner.workspace)

    @cached_property
    def api(self) -> Api:
        runner = self.runner
        if not runner.token:
            raise SetupError("GITHUB_TOKEN is not set. Pass the job's token as the `github-token` input.")
        if not runner.api_url.startswith(("https://", "http://")):
            raise SetupError(f"GITHUB_API_URL is `{runner.api_url}`. It must start with https://.")
        return Api(Transport(runner.api_url, runner.token), runner.repository)

    @cached_property
    def memory(self) -> Memory | None:
        return action_memory(self)

    @cached_property
    def default_branch(self) -> str:
        return text(self.runner.payload, "repository.default_branch") or self.clone.default_branch()

    def look_ahead(self, *refs: str) -> None:
        """One request in place of one for each ref. If it fails, whoever needs a ref tries again and says so."""
        with suppress(MiracleError):
            self.clone.look(f"refs/heads/{self.default_branch}", LESSONS_REF, *refs)

    def branch_tip(self, branch: str) -> str:
        tip = self.clone.fetch(f"refs/heads/{branch}")
        if tip is None:
            raise SetupError(f"The branch `{branch}` is not in {self.runner.repository}. Push it, then ask again.")
        return tip

    @property
    def settings(self) -> Settings:
        if isinstance(self._settings, MiracleError):
            raise self._settings
        return self._settings

    @property
    def triggers(self) -> TriggerSettings:
        """The defaults while the settings are broken, so that a maintainer can be told that they are."""
        return TriggerSettings() if isinstance(self._settings, MiracleError) else self._settings.triggers

    def job(self, progress: Callable[[Progress], None] = lambda progress: None) -> Job:
        runner = self.runner
        try:
            checkout = find_checkout(runner.workspace)
        except SetupError:
            raise SetupError("The job has no checkout. Add an `actions/checkout` step before Miracle's.") from None

        def report(step: Progress) -> None:
            runner.log(f"{step.state}: {step.message}")
            progress(step)

        base_url = runner.variable("OPENAI_BASE_URL")
        job = Job(checkout, runner.out, self.state, self.settings, runner.secrets, runner.api_key, base_url, report)
        return replace(job, memory=self.memory)

    @cached_property
    def _settings(self) -> Settings | MiracleError:
        given = {key: value for key, value in self.options.overrides.items() if value not in (None, "")}
        overrides = {"model.name": self.runner.variable("MIRACLE_MODEL"), **given}
        try:
            settings = parse_settings(self._settings_file(), str(self._settings_path), overrides)
        except MiracleError as error:
            return error
        protected = (*settings.guardrails.protected_paths, str(self._settings_path))
        guardrails = settings.guardrails.model_copy(update={"protected_paths": protected})
        return settings.model_copy(update={"guardrails": guardrails}) if self.options.config else settings

    @property
    def _settings_path(self) -> Path:
        path = Path(self.options.config or SETTINGS_PATH)
        return path.relative_to(self.runner.workspace) if path.is_relative_to(self.runner.workspace) else path

    def _settings_file(self) -> bytes | None:
        """Never from the checkout, which for some events is the pull request's code."""
        path = self._settings_path
        if path.is_absolute():
            content = path.read_bytes() if path.is_file() else None
        else:
            content = self.clone.read(self.branch_tip(self.default_branch), path.as_posix())
        if content is None and self.options.config:
            where = "on this machine" if path.is_absolute() else f"on `{self.default_branch}`"
            raise SetupError(f"There is no settings file `{path}` {where}. Add it, or correct the `config` input.")
        return content


@contextmanager
def open_session(runner: Runner, options: Options) -> Iterator[Session]:
    with tempfile.TemporaryDirectory(prefix="miracle-github-", ignore_cleanup_errors=True) as scratch:
        yield Session(runner, options, Path(scratch))
