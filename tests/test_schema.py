import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from bot.config.schema import settings_schema
from bot.config.settings import Settings
from bot.config.settings_file import parse_settings, setting_names
from bot.core.errors import SetupError

ROOT = Path(__file__).parents[1]
SCHEMA = json.loads((ROOT / "docs/settings.schema.json").read_text())
PAGE = (ROOT / "docs/settings.md").read_text()
VALIDATOR = Draft7Validator(SCHEMA)


def described(schema, prefix=""):
    for form in schema.get("anyOf", ()):
        for key, inner in form.get("properties", {}).items():
            if "description" in inner:
                yield prefix + key
            yield from described(inner, f"{prefix}{key}.")
        yield from described(form.get("items") or form.get("additionalProperties") or {}, prefix)


def test_the_schema_is_current():
    Draft7Validator.check_schema(SCHEMA)
    assert settings_schema() == SCHEMA, "Run `make schema`."


def test_every_setting_is_described():
    assert set(described(SCHEMA)) == set(setting_names())


def test_the_defaults_on_the_page_are_the_real_ones():
    rows = re.findall(r"^\| (`.*?) \| ([\d., ]+) \|", PAGE, re.MULTILINE)
    pairs = [pair for keys, row in rows for pair in zip(re.findall(r"`(.*?)`", keys), row.split(", "), strict=True)]
    real = parse_settings(b"{chores: lint, mcp: {a: {command: a}}}", "defaults").model_dump()
    real |= {"chores": real["chores"][0], "mcp": real["mcp"]["a"]}

    assert len(pairs) > 15
    for name, default in pairs:
        section, key = name.split(".")
        assert real[section][key] == float(default), name


@pytest.mark.parametrize(
    "text",
    [
        "",
        "model: gpt-6.2-sol\nsetup: [a, b]\nlint:",
        "Model: {NAME: 3.5, api: Chat, price: {input: 1, output: 2}}",
        "sandbox: {memory-mb: 512, ports: 5432, env: A, kind: null}",
        "test: {command: true, paths: [a, b], Strength-Seconds: 0}",
        "chores: lint",
        "x-a: &a {ports: '1, 2'}\nsandbox: {<<: *a}\nchores: lint, backlog",
        "chores: [Flaky_Tests, {kind: plan, plan: a, variables: {Name: 1}}]",
        "mcp: {Docs: {command: docs-server --stdio, tools: lookup}, b: {command: [b]}}",
        "guardrails: {commands: {make deploy: refused}, bandit: {B101: LOW}}",
    ],
)
def test_the_schema_accepts_what_the_parser_accepts(text):
    parse_settings(text.encode(), "settings")
    VALIDATOR.validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    "text",
    [
        "modle: a",
        "test: pytest",
        "sandbox: {Ports: [0]}",
        "sandbox: {kind: podman}",
        "budget: {cost-usd: -1}",
        "chores: [sweep]",
        "mcp: {a: {tools: [b]}}",
        "guardrails: {commands: {a: risky}}",
    ],
)
def test_the_schema_refuses_what_the_parser_refuses(text):
    with pytest.raises(SetupError):
        parse_settings(text.encode(), "settings")
    assert not VALIDATOR.is_valid(yaml.safe_load(text))


def test_the_settings_in_the_docs_are_valid():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    blocks = [text for page in pages for text in re.findall(r"```ya?ml\n(.*?)^ *```", page.read_text(), re.S | re.M)]
    first_keys = {text: re.findall(r"^(\w+):", text, re.MULTILINE) for text in blocks}
    examples = [
        text for text, keys in first_keys.items() if Settings.model_fields.keys() & keys and "api-key:" not in text
    ]

    assert len(examples) >= 3
    for text in [*examples, (ROOT / ".github/miracle.yml").read_text()]:
        parse_settings(text.encode(), text)
        VALIDATOR.validate(yaml.safe_load(text))
