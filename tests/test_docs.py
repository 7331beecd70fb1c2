import re
from pathlib import Path

import pytest

from bot.agent.calls import WORKER_CALLS, SubmitReflection
from bot.config.settings_file import setting_names
from bot.core.result import Outcome, Result
from bot.languages import LANGUAGES

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def code_spans(page):
    return set(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / page).read_text()))


def test_the_settings_page_has_every_setting_and_no_other():
    names = [name for name in setting_names() if not name.startswith("suites.")]  # Those are the keys of `test`.
    leaves = {name for name in names if not any(other.startswith(f"{name}.") for other in names)}
    first_cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    assert set(re.findall(r"`(.*?)`", " ".join(first_cells))) == leaves


def test_the_commands_page_has_every_result_field_and_outcome():
    assert {*Result.model_fields, *Outcome} - {"patch"} <= code_spans("commands.md")


def test_the_agent_page_has_every_tool_with_its_arguments():
    documented = {span.replace("?", "") for span in code_spans("agent.md")}
    assert {f"{tool.name}({', '.join(tool.model_fields)})" for tool in (*WORKER_CALLS, SubmitReflection)} <= documented


def test_the_languages_page_has_a_row_for_every_language():
    first_cells = re.findall(r"^\| (\w+)", (ROOT / "docs/languages.md").read_text().lower(), re.MULTILINE)
    assert {language.name for language in LANGUAGES} <= set(first_cells)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_the_files_and_names_that_guide_a_newcomer_exist(page):
    places = re.findall(r"`((?:bot|tests|templates|docs)/[\w./-]+)`(?:: `(\w+)`)?", (ROOT / page).read_text())
    assert [path for path, _ in places if not (ROOT / path).exists()] == []
    assert [name for path, name in places if name and name not in (ROOT / path).read_text()] == []
    assert places
