"""Writes the workflow and the settings for `init`. The template's triggers, permissions and comments are kept."""

import json
import re
import textwrap
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml

from bot.adopt.ci import Entry
from bot.adopt.facts import CiFacts
from bot.config.settings import Settings
from bot.core.errors import SetupError
from bot.core.rendering import render, template_path
from bot.git import ask_git
from bot.languages.manifests import ECOSYSTEMS, SETUP_ACTIONS
from bot.suites.project import dig

PLACEHOLDER = "OWNER/miracle@v1"
_OWN_STEPS_HERE = re.compile(r"^ {6}# Miracle installs the project.*\n(?: {6}#.*\n)*", re.MULTILINE)
_INSTALLER = "|".join(name for each in ECOSYSTEMS for name in each.unpinned_installers)
# The audits of zizmor to silence, and a regex for the scripts that trigger each. These steps are safe: they run only
# the default branch's code, and install what the project's own CI installs.
_ACCEPTED = {
    "github-env": r"GITHUB_(ENV|PATH)",
    "adhoc-packages": rf"\b({_INSTALLER}) (global )?(i|install|add)( -\S+)* [\w@\"']",
}
_JOB_START = re.compile(r"^(?= {2}[\w-]+:\n)", re.MULTILINE)


def action_ref(given: str | None) -> str:
    """The `uses:` value for Miracle. The default is the repository that this copy was installed from."""
    if not given:
        found = re.search(r"github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$", _installed_from())
        return f"{found[1]}@v1" if found else PLACEHOLDER
    if not (found := re.fullmatch(r"([\w.-]+)(/[\w./-]+)?(@[\w./-]+)?", given.strip(), re.ASCII)):
        raise SetupError(f"--action is {given!r}. Write it as OWNER/REPO@REF, such as acme/miracle@v1.")
    return found[1] + (found[2] or "/miracle") + (found[3] or "@v1")


def _installed_from() -> str:
    records = (each.read_text("direct_url.json") for each in metadata.distributions(name="miracle-bot"))
    url = str(dig(json.loads(next(filter(None, records), "{}")), "url") or "")
    folder = Path(unquote(url.removeprefix("file://")))
    if url.startswith("file://") and (folder / ".git").exists():
        return ask_git(folder, "remote", "get-url", "origin") or ""
    return url


def write_workflow(facts: CiFacts, *, one_job: bool, action: str, settings: Settings, secret: str) -> str:
    text = template_path(f"workflows/miracle{'' if one_job else '-two-jobs'}.yml").read_text("utf-8")
    text = text[text.index("\nname:") :].replace(PLACEHOLDER, action).replace("OPENAI_API_KEY", secret)
    quoted_label, prefix = settings.triggers.label.replace("'", "''"), settings.pull_request.branch_prefix
    text = text.replace('"miracle/**"', f'"{prefix}**"').replace("'miracle/')", f"'{prefix}')")
    text = text.replace("label.name == 'miracle'", f"label.name == '{quoted_label}'")
    if facts.watched:
        # GitHub reads these names as patterns.
        name = json.dumps(re.sub(r"[*?+\[\]!]", r"\\\g<0>", facts.watched), ensure_ascii=False)
        text = re.sub(r"(?m)^( +workflows: )\[.*", lambda line: f"{line[1]}[{name}]", text)
    jobs = (_filled(part, facts) if _OWN_STEPS_HERE.search(part) else part for part in _JOB_START.split(text))
    return render("init/heading.txt", source=facts.source, one_job=one_job, secret=secret) + "".join(jobs)


def write_settings(settings: dict[str, Any], action: str) -> str:
    repository, _, ref = action.partition("@")
    schema = "" if action == PLACEHOLDER else f"{repository}/{ref}"
    return render("init/settings.txt", schema=schema, settings=as_yaml(settings)) + "\n"


def as_yaml(value: object, indent: int = 0) -> str:
    text = yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10_000) if value else ""
    return textwrap.indent(text, " " * indent)


def _filled(job: str, facts: CiFacts) -> str:
    around = {key: value for key, value in (("env", facts.job_env), ("services", facts.services)) if value}
    steps = "\n".join(_step(step) for step in facts.steps)
    options = {key: yaml.safe_load(value) for key, value in facts.checkout.items() if value.isalnum()}
    job = job.replace("runs-on: ubuntu-latest", f"runs-on: {facts.runner}")
    job = re.sub(r"(?m)^ {10}persist-credentials:.*\n", lambda line: line[0] + as_yaml(options, 10), job, count=1)
    job = job.replace("\n    steps:\n", f"\n{_annotated(as_yaml(around, 4))}    steps:\n", 1)
    return _OWN_STEPS_HERE.sub(lambda comment: steps or comment[0], job, count=1)


def _step(step: Entry) -> str:
    script = step.get("run", "")
    if not (audits := [audit for audit, pattern in _ACCEPTED.items() if re.search(pattern, script)]):
        return _annotated(as_yaml([step], 6))
    block = as_yaml([step | {"run": f"{script}\n"}], 6)
    return re.sub(r"(?m)^ {6}[- ] run: \|.*", rf"\g<0> # zizmor: ignore[{','.join(audits)}]", block, count=1)


def _annotated(text: str) -> str:
    """Add comments: each pin's release, and exemptions for what CI left unpinned. Pinning that needs the network."""
    for action in (each for each in SETUP_ACTIONS.values() if each.release):
        text = text.replace(f"@{action.ref}\n", f"@{action.ref} # {action.release}\n")
    text = re.sub(
        r"(?m)^ {6}[- ] uses: \S+@(?![\da-f]{40})\S+$", r"\g<0> # zizmor: ignore[unpinned-uses,unpinned-tools]", text
    )
    text = re.sub(r"(?m)^ {10}[\w-]*version: (latest|'\*')$", r"\g<0> # zizmor: ignore[unpinned-tools]", text)
    return re.sub(r"(?m)^ {8}image: [^@\s]+$", r"\g<0> # zizmor: ignore[unpinned-images]", text)


class _Dumper(yaml.SafeDumper):
    """Writes YAML as people do: indented lists, scripts as blocks, and no anchors."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        if "\n" in value:
            return super().represent_scalar(tag, re.sub(r"(?m) +$", "", value), "|")
        return super().represent_scalar(tag, value, style)
