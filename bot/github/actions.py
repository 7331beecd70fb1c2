"""The GitHub Actions job that Miracle runs in: its inputs, variables, log, outputs and summary."""

import json
import logging
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from bot.core.atomic import write_file
from bot.core.errors import SetupError
from bot.core.markdown import log_line, text
from bot.core.secrets import Secrets

MODES = ("all", "work", "publish", "verify")
DEFAULT_CONFIG = ".github/miracle.yml"  # As in `settings_file`, which is too slow to import for a skipped event.
_TOKENS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
_PROOF_LISTS = ("fixed", "broken", "missing", "flaky", "already_failing", "findings")
_PROPERTY_ESCAPES = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


@dataclass(frozen=True)
class ActionInputs:
    """The action's inputs, or the flags of `miracle event`."""

    mode: str
    config: str | None
    overrides: Mapping[str, object]


class ActionsJob:
    def __init__(self, environ: Mapping[str, str], out: Path | None) -> None:
        self._environ = environ
        self.secrets = Secrets.from_environment(environ)
        self.token = self.variable("GITHUB_TOKEN")
        self.has_model_key = bool(self.variable("OPENAI_API_KEY") or self.variable("ANTHROPIC_API_KEY"))
        self.run_id = self.variable("GITHUB_RUN_ID")
        self.server_url = (self.variable("GITHUB_SERVER_URL") or "https://github.com").rstrip("/")
        self.api_url = (self.variable("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
        self.workspace = Path(self.variable("GITHUB_WORKSPACE") or ".").absolute()
        temp = self.variable("RUNNER_TEMP")
        self.out = (out or Path(temp or tempfile.mkdtemp(prefix="miracle-")) / "miracle").absolute()

    def writing_to(self, out: Path) -> "ActionsJob":
        return ActionsJob(self._environ, out)

    def variable(self, name: str) -> str:
        return self._environ.get(name, "").strip()

    def require(self, name: str) -> str:
        if not self.variable(name):
            raise SetupError(
                f"{name} is not set. `miracle event` runs in a GitHub Actions job; elsewhere, use `miracle fix`."
            )
        return self.variable(name)

    @property
    def repository(self) -> str:
        return self.require("GITHUB_REPOSITORY")

    @property
    def repository_url(self) -> str:
        return f"{self.server_url}/{self.repository}"

    @property
    def run_url(self) -> str | None:
        return f"{self.repository_url}/actions/runs/{self.run_id}" if self.run_id else None

    @cached_property
    def payload(self) -> Any:
        if self.require("GITHUB_EVENT_NAME") == "schedule":
            return {}
        path = self.require("GITHUB_EVENT_PATH")
        try:
            return json.loads(Path(path).read_bytes())
        except (OSError, ValueError) as error:
            raise SetupError(f"The event payload cannot be read ({error}). Check GITHUB_EVENT_PATH.") from None

    def log(self, message: str) -> None:
        print(f"miracle: {self._one_line(message)}", flush=True)

    @contextmanager
    def showing_logs_of(self, package: str) -> Iterator[None]:
        """Print a package's log records. Retries happen outside the run, so its `log.jsonl` does not have them."""
        logger, handler = logging.getLogger(package), _JobLogHandler(self)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            yield
        finally:
            logger.removeHandler(handler)

    def annotate(self, level: str, message: str, path: str = "") -> None:
        file = f",file={self._one_line(path).translate(_PROPERTY_ESCAPES)}" if path else ""
        print(f"::{level} title=Miracle{file}::{self._one_line(message).replace('%', '%25')}", flush=True)

    def summarise(self, markdown: str) -> None:
        self._append("GITHUB_STEP_SUMMARY", markdown)

    def set_outputs(self, outcome: str, verdict: str | None = None, pull_request: str | None = None) -> None:
        result = str(self.out / "result.json")
        outputs = {"outcome": outcome, "verdict": verdict, "pull-request": pull_request, "result": result}
        for name, value in outputs.items():
            self.set_output(name, value or "")

    def set_output(self, name: str, value: str) -> None:
        delimiter = uuid.uuid4().hex
        entry = f"{name}={value}" if value.isprintable() else f"{name}<<{delimiter}\n{value}\n{delimiter}"
        self._append("GITHUB_OUTPUT", entry)

    def remove_output_links(self) -> None:
        """The output folder may come from an artifact, and no file may be written through a link in it."""
        for link in filter(Path.is_symlink, self.out.glob("*")):
            link.unlink()

    def report_skip(self, reason: str) -> None:
        """Write the usual outputs by hand, because importing `Result` would take most of a skipped event's time."""
        reason = self.secrets.redact(reason)
        result = {
            "format": 1,
            "outcome": "skipped",
            "reason": reason,
            "verdict": None,
            "proof": {name: [] for name in _PROOF_LISTS},
            "plan": None,
            "files_modified": [],
            "tests_passed": False,
            "test_output": "",
            "commands_executed": [],
            "logs": [],
            "usage": {"requests": 0, **dict.fromkeys(_TOKENS, 0), "cost_usd": 0.0},
            "pull_request": None,
        }
        report = f"Miracle did not run. {text(reason)}"
        files = {
            "result.json": json.dumps(result, indent=2) + "\n",
            "report.md": report + "\n",
            "transcript.jsonl": "",
            "log.jsonl": json.dumps({"level": "info", "message": reason}) + "\n",
        }
        self.log(f"Skipped. {reason}")
        self.summarise(report)
        self.set_outputs("skipped")
        self.out.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            write_file(self.out / name, content.encode(), follow_link=False)
        (self.out / "patch.diff").touch()  # An earlier run's is kept.

    def _one_line(self, message: str) -> str:
        return log_line(self.secrets.redact(message))

    def _append(self, variable: str, content: str) -> None:
        try:
            if path := self.variable(variable):
                with Path(path).open("a", encoding="utf-8", errors="replace") as file:
                    file.write(self.secrets.redact(content) + "\n")
        except OSError as error:
            self.annotate("warning", f"{variable} cannot be written: {error}")


class _JobLogHandler(logging.Handler):
    def __init__(self, actions: ActionsJob) -> None:
        super().__init__()
        self._actions = actions

    def emit(self, record: logging.LogRecord) -> None:
        for line in self.format(record).splitlines():
            self._actions.log(line)
