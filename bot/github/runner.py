"""The runner's side of a job: its variables, log, outputs and summary."""

import json
import tempfile
import uuid
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from bot.core.errors import SetupError
from bot.core.markdown import log_line
from bot.core.secrets import Secrets

_PROPERTY_ESCAPES = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


class Runner:
    def __init__(self, environ: Mapping[str, str], out: Path | None) -> None:
        self._environ = environ
        self.secrets = Secrets.from_environment(environ)
        self.token = self.variable("GITHUB_TOKEN")
        self.api_key = self.variable("OPENAI_API_KEY")
        self.run_id = self.variable("GITHUB_RUN_ID")
        self.server_url = (self.variable("GITHUB_SERVER_URL") or "https://github.com").rstrip("/")
        self.api_url = (self.variable("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
        self.workspace = Path(self.variable("GITHUB_WORKSPACE") or ".").absolute()
        temp = self.variable("RUNNER_TEMP")
        self.out = (out or Path(temp or tempfile.mkdtemp(prefix="miracle-")) / "miracle").absolute()

    def writing_to(self, out: Path) -> "Runner":
        return Runner(self._environ, out)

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

    def annotate(self, level: str, message: str, path: str = "") -> None:
        file = f",file={self._one_line(path).translate(_PROPERTY_ESCAPES)}" if path else ""
        print(f"::{level} title=Miracle{file}::{self._one_line(message).replace('%', '%25')}", flush=True)

    def summarise(self, markdown: str) -> None:
        self._append("GITHUB_STEP_SUMMARY", markdown + "\n")

    def set_outputs(self, outcome: str, verdict: str | None = None, pull_request: str | None = None) -> None:
        result = str(self.out / "result.json")
        outputs = {"outcome": outcome, "verdict": verdict, "pull-request": pull_request, "result": result}
        for name, value in outputs.items():
            self.set_output(name, value or "")

    def set_output(self, name: str, value: str) -> None:
        self._append("GITHUB_OUTPUT", _output(name, value))

    def _one_line(self, message: str) -> str:
        return log_line(self.secrets.redact(message))

    def _append(self, variable: str, content: str) -> None:
        if not self.variable(variable):
            return
        try:
            with Path(self.variable(variable)).open("a", encoding="utf-8", errors="replace") as file:
                file.write(self.secrets.redact(content))
        except OSError as error:
            self.annotate("warning", f"{variable} cannot be written: {error}")


def _output(name: str, value: str) -> str:
    if value.isprintable():
        return f"{name}={value}\n"
    delimiter = uuid.uuid4().hex
    return f"{name}<<{delimiter}\n{value}\n{delimiter}\n"
