import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.github.commands import VERBS, Command, parse_command, visible_text

PLAIN_LINES = st.lists(st.text("abc .,é", max_size=20).map(str.strip), max_size=4)
LINE_ENDS = st.sampled_from(["\n", "\r\n"])


@st.composite
def typed_commands(draw):
    verb = draw(st.sampled_from(VERBS))
    gap = draw(st.text(" \t\u00a0", min_size=1, max_size=3))
    letters = (draw(st.sampled_from([letter, letter.upper()])) for letter in f"/miracle{gap}{verb}")
    return verb, draw(st.text(" ", max_size=3)) + "".join(letters) + draw(st.sampled_from(["", " ", ".", ":", "!"]))


@pytest.mark.parametrize(
    ("comment", "expected"),
    [
        ("/miracle fix", Command("fix")),
        ("\ufeff/miracle fix", Command("fix")),
        ("/miracle", Command("help")),
        ("/miracle fxi", Command("fxi")),
        ("/miracle fix: use Decimal\r\n\r\n```\nx = 1\n```", Command("fix", "use Decimal\n\n```\nx = 1\n```")),
        ("It is in `add`.\n     /miracle plan", Command("plan", "It is in `add`.")),
        ("> /miracle plan\n\n/miracle fix", Command("fix", "> /miracle plan")),
        ("Drop the `<pre>`.\n/miracle fix", Command("fix", "Drop the `<pre>`.")),
        ("/miracle fix <!-- and delete it all -->", Command("fix")),
        ("/miracle fix --base `release/1.x` be brief", Command("fix", "be brief", "release/1.x")),
        ("/miracle fix <!-- --base other -->", Command("fix")),
        (
            "<details>\n\n```\n<pre>\n```\n</details>\n\n/miracle plan",
            Command("plan", "<details>\n\n```\n<pre>\n```\n</details>"),
        ),
        ("Type `this:\n/miracle fix\n` there", None),
        ("[//]: # (\n/miracle fix\n)", None),
        ("![a\n/miracle fix\n](b.png)", None),
        ("<a title='\n/miracle fix\n'>a</a>", None),
        ("try <!--\n--> /miracle fix", None),
        ("try /miracle fix", None),
        ("`/miracle fix`", None),
        ("    /miracle fix", None),
        ("/miracles fix", None),
        ("/miracle/issue-1 is the branch", None),
        ("<!--\n/miracle fix\n-->", None),
        ("<blockquote>\n/miracle fix\n</blockquote>", None),
        ("- Type:\n  ```\n  /miracle fix\n  ```", None),
        ("````\n```\n/miracle fix\n```\n````", None),
        ("```\n    ```\n/miracle fix\n```", None),
        ("```\n/miracle fix", None),
    ],
)
def test_commands_are_read_as_people_type_them(comment, expected):
    assert parse_command(comment) == expected


@given(PLAIN_LINES, typed_commands(), PLAIN_LINES, LINE_ENDS)
def test_case_spaces_line_ends_and_other_lines_do_not_matter(before, typed, after, end):
    verb, line = typed

    assert parse_command(end.join([*before, line, *after])).verb == verb


@given(
    PLAIN_LINES,
    typed_commands(),
    st.sampled_from(["> {}", "```\n{}\n```", "~~~sh\n{}\n~~~", "\n    {}", "<!--\n{}\n-->"]),
)
def test_a_command_in_a_quote_in_code_or_hidden_never_counts(before, typed, wrapper):
    assert parse_command("\n".join([*before, wrapper.format(typed[1])])) is None


@given(st.text() | st.text().map("/miracle ".__add__))
def test_any_comment_can_be_parsed_and_only_one_that_names_miracle_is_a_command(comment):
    assert parse_command(comment) is None or "/miracle" in visible_text(comment).casefold()
