import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.conventions import Conventions
from bot.conventions.history import recent_history, style_of_history
from bot.conventions.style import TYPES, Style
from bot.core.result import Outcome, Result
from bot.github.message import commit_message, read_commit_message

AUTHOR = "Miracle <bot@example.invalid>"
SIGNED = "Mend it\n\nSigned-off-by: Ann <ann@example.invalid>"
PRESET = {".commitlintrc.json": '{"extends": ["@commitlint/config-conventional"]}'}
WORKFLOW = ".github/workflows/pr.yml"
HOOKS = ".pre-commit-config.yaml"


def title_of(result, issue, conventions):
    return commit_message(result, issue, "0", conventions, author="", is_allowed=bool).partition("\n")[0]


def result(title="Make add() add", **fields):
    usual = {"summary": "It used the wrong operator.", "files_modified": ("src/calc.py", "tests/test_calc.py")}
    return Result(outcome=Outcome.PATCHED, reason="", title=title, model="m-1", **usual | fields)


def message(conventions, is_allowed=bool, **fields):
    return commit_message(result(**fields), 7, "abc", conventions, author=AUTHOR, is_allowed=is_allowed)


def step(text):
    return {WORKFLOW: f"jobs:\n  check:\n    steps:\n      - {text}\n"}


@pytest.mark.parametrize(
    ("files", "title"),
    [
        ({}, "Make add() add"),
        (PRESET, "fix: make add() add"),
        ({"package.json": '{"commitlint": {"extends": "@commitlint/config-angular"}}'}, "fix: make add() add"),
        ({".commitlintrc.yml": "rules:\n  type-enum: [2, always, [bug, new]]"}, "bug: make add() add"),
        ({".commitlintrc": '{"rules": {"header-max-length": [2, "always", 12]}}'}, "Make add()…"),
        (
            {
                "commitlint.config.ts": "const parts = ['ui', 'calc'] // 'x'\nexport default {extends: ['a'], rules: {"
                "'scope-enum': [Severity.Error, 'always', parts], 'scope-empty': [2, 'never'],\n"
                "// 'type-enum': [2, 'always', ['no']]\n'subject-case': [2, 'always', 'sentence-case']}}"
            },
            "fix(calc): Make add() add",
        ),
        ({"pyproject.toml": "[tool.commitizen]\nversion = '1'"}, "fix: make add() add"),
        ({".cz.yaml": "commitizen: {name: cz_jira}"}, "Make add() add"),
        ({".gitlint": "[general]\ncontrib=CT1\n[CT1]\ntypes=bugfix,epic"}, "bugfix: make add() add"),
        (
            {HOOKS: "repos: [{hooks: [{id: conventional-pre-commit, args: [--force-scope, --scopes, 'api,ui']}]}]"},
            "fix(api): make add() add",
        ),
        (
            step("{uses: amannn/action-semantic-pull-request@v5, with: {types: Fix Feat, subjectPattern: '^[A-Z].+'}}"),
            "Fix: Make add() add",
        ),
        ({"CONTRIBUTING.md": "We follow Conventional Commits."}, "fix: make add() add"),
        ({"CONTRIBUTING.md": "We do not use Conventional Commits."}, "Make add() add"),
        ({"pyproject.toml": "[tool.commitizen", ".gitlint": "\0[", HOOKS: "commitizen: ["}, "Make add() add"),
    ],
)
def test_a_title_follows_the_commit_linter(conventions, files, title):
    found = conventions(files)

    assert title_of(result(), 7, found) == title
    assert title_of(result(title), 7, found) == title


@pytest.mark.parametrize(
    ("given_title", "title"),
    [
        ("feat(ui)!: add a button", "feat(ui)!: add a button"),
        ("Bugfix: Mend it.", "fix: mend it"),
        ("parser: Mend it", "fix(parser): mend it"),
        ("HTTPError is raised", "fix: `HTTPError` is raised"),
    ],
)
def test_only_what_does_not_fit_is_changed(conventions, given_title, title):
    assert title_of(result(given_title), 7, conventions(PRESET)) == title


@pytest.mark.parametrize(
    ("titles", "title"),
    [
        (["fix: mend it", "feat(ui): add it", "docs: say it"], "fix: make add() add"),
        (["calc: Mend it", "ui: Add it", "docs: Say it"], "calc: Make add() add"),
        (["BUG: Mend it", "ENH: Add it", "DOC: Say it"], "BUG: Make add() add"),
        (["[Fix] mend it", "[New] add it"], "[Fix] make add() add"),
        (["Fixed #1 -- Mended it.", "Added it."], "Fixed #7 -- Make add() add."),
        (["mend it", "add it"], "make add() add"),
        (["Mend it", "add it", "fix: say it"], "Make add() add"),
    ],
)
def test_a_title_follows_the_history(titles, title):
    found = Conventions(style=style_of_history(titles * 5))

    assert title_of(result(), 7, found) == title
    assert title_of(result(title), 7, found) == title


def test_only_a_long_history_shows_that_titles_have_no_type():
    plain = ["Mend it", "add it", "Drop it", "docs: say it"]

    assert style_of_history(plain * 6).is_plain
    assert not style_of_history(plain).is_plain
    assert not style_of_history([*plain, "fix(ui): mend it"] * 6).is_plain


def test_bots_and_releases_are_not_part_of_the_history(committed):
    history = [("Ann", "Mend it"), ("dependabot[bot]", "chore(deps): bump a"), ("Ann", "v1.2.3")]

    assert recent_history(*committed({}, history)) == ["Mend it"]


@pytest.mark.parametrize(
    ("guide", "is_needed"),
    [
        ("Please sign off your commits.", True),
        ("Use `git commit -s`.", True),
        ("Commits that do not have a `Signed-off-by` line\nare refused.", True),
        ("Commits without a sign-off are not allowed.", True),
        ("There is no CLA, but we use the Developer Certificate of Origin.", True),
        ("No sign-off is needed.", False),
        ("You do not need to sign off your commits.", False),
        ("We don't require a DCO.", False),
        ("A `Signed-off-by` line is not required.", False),
        ("Use the DCO. Sign off your commits. AI agents must not add Signed-off-by.", False),
    ],
)
def test_the_guide_decides_on_a_sign_off_over_the_history(conventions, guide, is_needed):
    history = ["Mend it" if is_needed else SIGNED] * 9

    assert conventions({"docs/Contributing.rst": guide}, history).signs_off == is_needed


@pytest.mark.parametrize(
    ("files", "history", "is_needed"),
    [
        ({".github/dco.yml": ""}, [], True),
        (step("uses: someone/dco-check@v1"), [], True),
        ({".githooks/commit-msg": "grep -q Signed-off-by $1"}, [], True),
        ({".gitlint": "[general]\ncontrib=contrib-body-requires-signed-off-by"}, [], True),
        ({".commitlintrc.yaml": "rules: {signed-off-by: [2, always, 'Signed-off-by:']}"}, [], True),
        ({".commitlintrc.yaml": "rules: {signed-off-by: [0]}"}, [], False),
        (step("{uses: someone/open-pull@v1, with: {signoff: true}}"), [], False),
        ({"CONTRIBUTING.md": "Two maintainers must sign off on each commit."}, [], False),
        ({}, [SIGNED] * 9 + ["Mend it"], True),
        ({}, [SIGNED, "Mend it"] * 5, False),
    ],
)
def test_a_sign_off_is_added_where_it_is_checked_or_usual(conventions, files, history, is_needed):
    assert message(conventions(files, history)).endswith(f"\nSigned-off-by: {AUTHOR}\n") == is_needed


@pytest.mark.parametrize(
    ("guide", "trailer"),
    [
        ("Disclose AI use with an `Assisted-by: NAME` trailer.", "Assisted-by: Miracle (m-1)"),
        ("# AI\n\nEnd with:\n\n    Assisted-by: AGENT:MODEL", "Assisted-by: Miracle:m-1"),
        ("Credit LLMs in `Co-authored-by` lines.", "Co-authored-by: Miracle (m-1) <bot@example.invalid>"),
        ("Do not use Generated-by for AI work. Use Assisted-by.", "Assisted-by: Miracle (m-1)"),
        ("If AI helped, add `AI-assisted: yes` to the commit.", "AI-assisted: yes"),
        ("Disclose AI work. No LLM bots in `Co-authored-by`.", ""),
        ("When you pair, add Co-authored-by.", None),
        ("You do not need to disclose the use of AI.", None),
    ],
)
def test_ai_work_is_disclosed_in_the_form_asked_for(conventions, guide, trailer):
    found = conventions({".github/AI_POLICY.md": guide})

    assert (found.disclosure is None) == (trailer is None)
    assert message(found).partition("Miracle-Request: abc\n")[2].strip() == (trailer or "")


@pytest.mark.parametrize(
    ("pattern", "title", "is_signed"),
    [
        ("^(fix|feat): ", "fix: make add() add", False),
        (r"^\w+\(\w+\): (?s:.*)Signed-off-by", "fix(calc): make add() add", True),
        ("^.*#[0-9]", "Make add() add (#7)", False),
        ("^JIRA-", "Make add() add", False),
    ],
)
def test_other_forms_are_tried_on_a_ruleset(pattern, title, is_signed):
    written = message(Conventions(), lambda text: bool(re.search(pattern, text)))

    assert (written.splitlines()[0], "Signed-off-by" in written) == (title, is_signed)


def test_a_merge_keeps_its_title_and_long_lines_are_broken(conventions):
    found = conventions({**PRESET, ".gitlint": ""})

    written = message(replace(found, signs_off=True), title="Merge trunk into miracle/issue-7", summary="x" * 300)

    assert written.startswith("Merge trunk into miracle/issue-7\n\n")
    assert max(map(len, written.splitlines())) == 80


@given(st.text() | st.text("aA :.()!`#1", max_size=80))
def test_any_title_comes_out_conventional_and_can_be_read_back(title):
    style = Style(types=TYPES, case="never upper", full_stop=False, title_length=50)

    written, _ = read_commit_message(message(Conventions(True, style), title=title).strip(), "abc")

    assert re.fullmatch(r"[a-z]+(\(.+\))?!?: [^A-Z].*(?<!\.)", written)
