import re

import pytest

from bot.conventions import Conventions
from bot.core.evidence import Verdict
from bot.core.result import Outcome, Result
from bot.core.secrets import Secrets
from bot.github.branch import BranchPlan, Route
from bot.github.client.records import REPORT_END, REPORT_START
from bot.github.conventions import conventions_of
from bot.github.description import describe, without_report
from tests.support.github_events import commented, labelled
from tests.support.github_project import chore, fix, write

TEMPLATE = "## Summary\r\n\r\nFixes #(issue)\r\n\r\n## How was it tested?\r\n\r\n- [ ] I read the guide\r\n"
FRAGMENTS = ("changelog.d/1.bugfix.rst", ".changeset/issue-1.md", ".changes/unreleased/1.yaml", "news/1.fixed")
STRICT = {
    ".github/pull_request_template.md": TEMPLATE,
    ".commitlintrc.yml": "extends: ['@commitlint/config-conventional']",
    "CONTRIBUTING.md": "Sign off your commits. Quote every variable.\n\nDisclose AI work with `Assisted-by: NAME`.",
    "towncrier.toml": "[tool.towncrier]\ndirectory = 'changelog.d'",
}


@pytest.mark.slow
def test_a_strict_repository_gets_a_pull_request_in_its_own_form(github, model, run):
    github.push("trunk", STRICT)
    model.script(fix(*(write(path, "kind: Fixed\n") for path in FRAGMENTS), summary="- [x] I read the guide"))

    run.in_two_jobs(labelled(github))

    [pull] = github.pulls
    above = pull.body.partition(REPORT_START)[0]
    message = github.git("log", "-1", "--format=%B", "miracle/issue-1")
    assert all(words in str(model.requests[0]) for words in ("issue #1", "changelog.d/1.TYPE", "Quote every variable"))
    assert pull.title == message.splitlines()[0] == "fix: make add() add"
    assert re.search(r"\nAssisted-by: Miracle \(.+\)\nSigned-off-by: Miracle <.+>\s*$", message)
    assert all(path in github.git("ls-tree", "-r", "miracle/issue-1") for path in FRAGMENTS)
    assert re.search(r"(?s)^## Summary.*Fixes #1\n.*## How was it tested.*Proven.*- \[ \] I read.*AI disclosure", above)
    assert "[x]" not in pull.body

    pull.body = pull.body.replace("- [ ] I read", "Tried it by hand.\n\n- [x] I read")
    model.script(chore(write("NOTES.md", "Adds.\n")))
    run(commented(github, "/miracle fix add a note", number=pull.number))

    assert "Tidied." in pull.body.partition(REPORT_START)[0]
    assert pull.body.count("AI disclosure") == 1
    assert without_report(pull.body) == "Tried it by hand.\n\n- [x] I read the guide"


@pytest.fixture
def described(clone):
    tip = clone.branch_tip("trunk")

    def text(present="", verdict=Verdict.PROVEN, template=TEMPLATE, summary="Mended.", **options):
        result = Result(outcome=Outcome.PATCHED, reason="So it ran.", verdict=verdict, summary=summary)
        branch = BranchPlan("miracle/issue-1", Route("trunk"), tip, tip)
        return describe(clone, Secrets(), Conventions(template=template), branch, result, tip, present, **options)

    return text


def test_no_stale_verdict_stands_and_a_warning_comes_first_only_while_it_is_needed(described):
    proven = described()

    warned = described(proven, Verdict.UNPROVEN, warns=True)

    assert warned.startswith("**⚪ Unproven.** So it ran.")
    assert "Proven" not in warned
    assert without_report(warned) == ""
    assert described(warned, Verdict.UNPROVEN, warns=True) == warned
    assert described(warned) == proven


def test_a_description_of_the_released_version_keeps_its_shape(described):
    renewed = described(f"Mine.\n\n{REPORT_START}\n\nOld\n\n{REPORT_END}\n\nAlso mine.")

    assert renewed.startswith(f"Mine.\n\n{REPORT_START}\n\n## ✅ Proven")
    assert without_report(renewed) == "Mine.\n\nAlso mine."


def test_a_huge_template_and_summary_stay_within_githubs_limit(described):
    text = described(template=f"## Summary\n## Tests\n{'é' * 200}\n" * 2000, summary="<&" * 50_000)

    assert len(text.encode()) < 65_536
    assert "## ✅ Proven" in text


def test_conventions_that_cannot_be_read_fail_no_run(clone):
    assert conventions_of(clone, "no-such-branch") == Conventions()
