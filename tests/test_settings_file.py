import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.config.settings import Settings
from bot.config.settings_file import parse_settings, setting_names
from bot.core.errors import SetupError

CLEAN = "model: {name: small, api: chat}\nsetup: pip install -e .\nsandbox:\n  memory_mb: 512\n  ports: [5432]\n"


def parse(text, **overrides):
    return parse_settings(text.encode() if isinstance(text, str) else text, "miracle.yml", overrides)


def refusal(text):
    with pytest.raises(SetupError) as caught:
        parse(text)
    return str(caught.value)


@pytest.mark.parametrize("text", ["", "\n\n", "# nothing yet\n", "test:\n", "model: {escalate: null}"])
def test_an_empty_file_gives_the_defaults(text):
    assert parse(text) == Settings()


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("sandbox", "Sandbox").replace("chat", "Chat").replace("name", "NAME"),
        CLEAN.replace("memory_mb", "memory-mb"),
        CLEAN.replace("[5432]", "5432"),
        "---\n" + CLEAN,
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(typed):
    assert parse(typed) == parse(CLEAN)
    assert parse(typed).sandbox.ports == (5432,)


def test_values_stay_as_they_were_typed():
    settings = parse("setup: true\nmodel: 3.10\ntriggers: {label: no}")
    assert (settings.setup, settings.model.name, settings.triggers.label) == ("true", "3.10", "no")


def test_a_list_of_set_up_commands_stops_at_the_first_failure():
    assert parse("setup: [make, make install]").setup == "make && make install"


def test_flags_beat_the_file_and_empty_ones_do_not():
    settings = parse("model: small\nbudget: {requests: 9}", **{"model.name": "large", "budget.requests": None})
    assert (settings.model.name, settings.budget.requests) == ("large", 9)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "setup: make\nbudget:\n  reqests: 3",
            "line 3: there is no setting `budget.reqests`. Did you mean `budget.requests`?",
        ),
        ("tests: {command: x}", "line 1: there is no setting `tests`. Did you mean `test`?"),
        ("cost_usd: 3", "Did you mean `budget.cost_usd`?"),
        ("test.command: make", "Write it as `test: {command: …}`"),
        ("lint: {zzz: 1}", "The settings here are `command`, `fix`"),
        ("test: pytest", "`test` holds other settings"),
        ("budget: {requests: many}", "line 1: `budget.requests` is 'many', but must be a valid integer"),
        ("budget: {cost_usd: -1}", "must be greater than 0"),
        ("sandbox: {kind: jail}", "'bubblewrap', 'docker' or 'none'"),
        ("test: {directory: ../up}", "inside the repository"),
        ("model: {price: {input: 1}}", "`model.price.output` is missing"),
        ("setup: a\nSetup: b", "line 2: `setup` is already set on line 1"),
        ("setup: make\n\tlint: x", "line 2: this is not valid YAML"),
        ("model:\xa0small\nsetup: make", "line 1: this line has a no-break space"),
        ("- a\n- b", "must hold `key: value` lines"),
        (b"setup: caf\xe9", "Save it as UTF-8"),
        ("setup: !!python/name:os.system ''", "not valid YAML"),
        ("#" * 100_001, "larger than 100,000 bytes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named_with_its_remedy(text, expected):
    assert expected in refusal(text)


def test_the_patterns_of_guardrails_stay_as_typed():
    rules = parse('Guardrails: {Commands: {"rm -R": high}, calls: {subprocess.Popen: low}}').guardrails
    assert (rules.commands, rules.calls) == ({"rm -R": "high"}, {"subprocess.Popen": "low"})


def test_an_alias_bomb_is_refused():
    lines = ["a0: &a0 [x, x]"] + [f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 60)]
    assert "more than 10,000 values" in refusal("\n".join(lines))


KEYS = st.sampled_from(sorted({name.rpartition(".")[2] for name in setting_names()})) | st.text(max_size=4)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=12,
)


@given(st.binary(max_size=40) | st.text(":{}[]-&*!,? \nab1", max_size=20) | VALUES.map(json.dumps))
def test_any_file_gives_settings_or_an_error_that_names_it(content):
    try:
        assert isinstance(parse(content, **{"model.name": "small"}), Settings)
    except SetupError as error:
        assert str(error).startswith("miracle.yml")


@pytest.mark.parametrize(
    "typed",
    [
        "migrations/, deploy/",
        "migrations/,deploy/,",
        "migrations/ deploy/",
        "|\n    migrations/\n    deploy/",
        "\n    - migrations/, deploy/",
        "'{migrations, deploy}/'",
    ],
)
def test_paths_typed_as_one_string_are_all_protected(typed):
    assert parse(f"guardrails:\n  protected_paths: {typed}").guardrails.protected_paths == ("migrations/", "deploy/")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("test:\n  paths: a/*.{js,ts}, My Data/, b[,]c", "test: {paths: [a/*.js, a/*.ts, My Data/, 'b[,]c']}"),
        ("sandbox:\n  ports: 5432, 6379\n  mounts: /a, /b", "sandbox: {ports: [5432, 6379], mounts: [/a, /b]}"),
        ("sandbox:\n  env: A, B=a,b", "sandbox: {env: [A, 'B=a,b']}"),
        ("sandbox:\n  env: OPTIONS=a=1, b=2", "sandbox: {env: ['OPTIONS=a=1, b=2']}"),
        ("sandbox:\n  env: |\n    A=1\n    B", "sandbox: {env: [A=1, B]}"),
        ("pull_request:\n  labels: bot, needs review", "pull_request: {labels: [bot, needs review]}"),
        ("chores: lint, dependencies", "chores: [lint, dependencies]"),
        ("checks: ruff check --select E,F -m 'a, b'", """checks: ["ruff check --select E,F -m 'a, b'"]"""),
        (
            "x-a: &a {Timeout: 1, scope: affected, report: r}\n.b: &b {<<: *a, timeout: 2, parallel: no}\n"
            "suites:\n- {directory: c, report: null, <<: [*a, *b]}\n- {<<: *b}",
            "suites:\n- {directory: c, timeout: 1, scope: affected, parallel: no}\n"
            "- {timeout: 2, scope: affected, report: r, parallel: no}",
        ),
    ],
)
def test_lists_and_merge_keys_mean_what_they_say(typed, meant):
    assert parse(typed) == parse(meant)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("guardrails: {protected_paths: migrations/, deploy/}", "line 1: inside `{…}` a comma ends the value"),
        ("guardrails:\n  protected_paths: |\n    - migrations/\n    - deploy/", "a list inside one string"),
        ("guardrails:\n  protected_paths: '[migrations/, deploy/]'", "a list inside one string"),
        ("guardrails:\n  protected_paths: migrations/** deploy/**", "a list inside one string"),
        ("guardrails:\n  protected_paths: '*.sql *.lock'", "a list inside one string"),
        ("checks: mypy, npm run build", "commas do not separate commands"),
        ("checks: ruff check ., mypy", "commas do not separate commands"),
        ("sandbox:\n  env: A=1, B=2", "one variable or several"),
        ("test:\n  paths: '" + "{a,b}" * 30 + "'", "more than 1,000 patterns"),
        ("defaults: &a {timeout: 1}\ntest: {<<: *a}", "must start with `x-`"),
        ("test:\n\xa0\xa0timeout: 5", "line 2: this line has a no-break space"),
        ("```yaml\nsetup: make\n```", "line 1: this is a Markdown fence"),
        ("test: {<<: defaults}", "`<<` takes an anchor"),
        ("test: &a {<<: *a}", "cannot be read"),
    ],
)
def test_a_list_or_merge_that_could_be_misread_is_refused(typed, cause):
    assert cause in refusal(typed)


def test_an_item_with_a_comma_stands_for_its_parts_and_for_itself():
    settings = parse_settings(b"guardrails: {protected_paths: ['*.sql,*.lock', 'Hello, world.md']}", "miracle.yml")

    assert settings.guardrails.protected_paths == ("*.sql", "*.lock", "Hello", "world.md", "Hello, world.md")
