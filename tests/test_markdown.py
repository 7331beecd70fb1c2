import pytest
from hypothesis import given

from bot.core import markdown
from tests.support.rendered import Rendered, hostile_text

HARMLESS = {"p", "code", "pre", "ul", "ol", "li", "blockquote"}


@pytest.mark.parametrize("inert", [markdown.text, markdown.prose, markdown.quoted, markdown.code, markdown.fenced])
@given(hostile_text)
def test_text_stays_text(inert, text):
    source = inert(text)
    page = Rendered(f"{source}\n\n# After")

    assert page.tags[-2:] == ["h1", "/h1"]
    assert {tag.lstrip("/") for tag in page.tags[:-2]} <= HARMLESS
    assert not page.live
    assert "<!--" not in source
    source.encode()


def test_the_same_text_unescaped_would_be_live():
    page = Rendered("@octocat Fixes #77 ![x](http://example.com/x.png)")
    assert page.live == ["@o", "#7"]
    assert "img" in page.tags


@given(hostile_text)
def test_a_cell_keeps_its_row_whole(text):
    cells = " | ".join(markdown.cell(inert(text)) for inert in (markdown.text, markdown.code))
    page = Rendered(f"| a | b | c |\n|-|-|-|\n| {cells} | end |")
    assert page.text.split()[-1] == "end"
    assert {tag.lstrip("/") for tag in page.tags} <= {"table", "thead", "tbody", "tr", "th", "td", "code"}


@given(hostile_text)
def test_a_log_line_is_no_workflow_command(text):
    line = markdown.log_line(text)
    assert len(line.splitlines()) <= 1
    assert not line.lstrip().startswith("::")
    assert "##[" not in line


def test_honest_prose_keeps_its_code_and_lists():
    page = Rendered(markdown.prose("Use `a_b * 2` when x < 3 in snake_case:\n- one\n- two\n```py\n@cache\n```"))
    assert page.tags.count("li") == 2
    assert " ".join(page.text.split()) == "Use a_b * 2 when x < 3 in snake_case: one two @cache"
