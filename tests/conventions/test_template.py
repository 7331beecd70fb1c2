import re
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.github.filling import filled, peoples_words, refreshed


class Kinds(defaultdict):
    def __missing__(self, kind):
        return f"={kind}"


def shown(template, issue=7):
    lines = re.sub(r"<!-- miracle:.*", "", filled(template, issue, Kinds())).split("\n")
    return "|".join(filter(None, lines))


@pytest.mark.parametrize(
    "files",
    [
        {"PULL_REQUEST_TEMPLATE": "## A\nb"},
        {"docs/Pull_Request_Template.txt": "\ufeff## A\r\nb\r\n"},
        {".github/pull_request_template.md": "## A\nb", "pull_request_template.md": "other"},
        {".github/pull-request-template.md": "## A\nb"},
        {".github/pull-request-template.md": "other", "docs/pull_request_template.md": "## A\nb"},
        {".github/pull_request_template.md": "-> ../form.md", "form.md": "## A\nb"},
        {".github/PULL_REQUEST_TEMPLATE/a.md": "x", ".github/PULL_REQUEST_TEMPLATE/bug.md": "---\nn: 1\n---\n## A\nb"},
    ],
)
def test_the_template_is_found_where_github_looks(conventions, files):
    assert conventions(files).template == "## A\nb"


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("## What\n<!-- Say. -->\n## Testing\n- [x] Ran", "## What|<!-- Say. -->|=summary|## Testing|=proof|- [ ] Ran"),
        ("Why\n---\n\nScreenshots\n---", "Why|---|=summary|Screenshots|---|=unknown"),
        ("**Summary**:\n\n**Related issues**\n- ...", "**Summary**:|=summary|**Related issues**|=issue"),
        ("# Summary\n# Changes\n# Motivation", "# Summary|=summary|# Changes|=files|# Motivation|=why"),
        (
            "# Summary\n# Expected result\n# Other notes",
            "# Summary|=summary|# Expected result|=expected|# Other notes|=more",
        ),
        ("# Expected behaviour\n# Additional risks", "# Expected behaviour|=summary|# Additional risks|=unknown"),
        ("## Checklist\n* [X] Done", "=summary|## Checklist|* [ ] Done"),
        ("## Licence\nIt is MIT.\n## AI use", "=summary|## Licence|It is MIT.|## AI use|=disclosure"),
        ("<!--\n## Tests\n-->\n```\n# Tests\n```", "=summary|<!--|## Tests|-->|```|# Tests|```"),
        ("<details>\n\n## Tests", "=summary|<details>|## Tests|</details>|=proof"),
    ],
)
def test_each_heading_gets_the_answer_that_it_asks_for(template, expected):
    assert shown(template) == expected


@pytest.mark.parametrize(
    "blank", ["#", "#(issue)", "# (issue)", "#XXXX", "#<number>", "#123", "#ISSUE_NUMBER", "[issue]"]
)
def test_a_placeholder_gets_the_issues_number(blank):
    assert shown(f"Fixes {blank}") == "=summary|Fixes #7"


def test_an_example_closes_no_issue_and_a_real_reference_stays():
    assert "#123" not in shown("Fixes #123", issue=None)
    assert not re.search("#1234|#42", shown("Name it, e.g. fixes #42\n\n- [ ] Closes #1234"))
    assert shown("Refs #58, and write `Fixes #123`.") == "=summary|Refs #58, and write `Fixes #123`."


PIECES = [
    "<!--",
    "-->",
    "```",
    "~~~~",
    "<pre>",
    "<?",
    "\n",
    "\n\n",
    "## Tests",
    "- [x] a",
    "> ",
    "- ",
    "    ",
    "`",
    "a",
]


@given(st.lists(st.sampled_from([*PIECES, "<!-- miracle:report -->", "<!-- miracle:answer proof -->"])).map("".join))
def test_no_template_hides_or_forges_what_follows(template):
    description = filled(template, 7, Kinds())

    assert MarkdownIt().render(f"{description}\n\n# Report").endswith("\n<h1>Report</h1>\n")
    assert "miracle:report" not in description
    assert not re.search(r"(?m)^- \[x\]", description)
    assert peoples_words(description) == ""


def test_a_refresh_keeps_what_people_wrote_even_inside_an_answer():
    first = filled(
        "## Summary\n## Tests\n## Risks\n- a?\n## Checklist\n- [ ] Read", 7, Kinds(proof="Proven\nby a", summary="S")
    )
    edited = first.replace("[ ]", "[x]").replace("Proven\n", "Proven\nAnd by hand\n").replace("=unknown", "None")

    second = refreshed(edited.replace("\n", "\r\n"), {"proof": "Unproven", "unknown": "=unknown", "summary": "T"})

    assert peoples_words(second).split() == ["And", "by", "hand", "None", "-", "[x]", "Read"]
    assert re.findall("Proven|by a|=unknown|Unproven|\nT\n", second) == ["\nT\n", "Unproven"]


def test_an_old_verdict_is_struck_out_of_a_line_that_a_person_has_added_to():
    edited = filled("## Tests", 7, Kinds(proof="**✅ Proven** at `a`.")).replace("`a`.", "`a`. I tried it too.")

    assert "~~**✅ Proven**~~ at `a`. I tried it too." in refreshed(edited, {"proof": "**⚪ Unproven** at `b`."})
