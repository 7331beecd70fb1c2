import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.github.reading.characters import as_title
from bot.github.reading.reader import LEFT_OUT, read

RENDERER = MarkdownIt().enable("table")
PIECES = [
    "```",
    "~~~",
    "````",
    "<!--",
    "-->",
    "<div>",
    "</div>",
    "<pre>",
    "</pre>",
    "`",
    "``",
    "\\",
    "a",
    "|",
    "\\|",
    "-|-",
    "#",
    "[",
    "]",
    "](",
    ")",
    "![",
    "[a]:",
    "'",
    ">",
    "-",
    "1.",
    "[^a]:",
]
LINES = st.lists(st.lists(st.sampled_from([*PIECES, " ", "- ", "    ", "\t"]), max_size=4).map("".join), max_size=6)
XML = "```xml\n<a b='c'>\n\t<!-- on show -->\n\n[//]: # (too)\n</a>\n```"
SPAN = '`label("a <!-- b --> c")`'
SMUGGLED = "".join(chr(0xE0000 + ord(letter)) for letter in "secret")


def inside(first, later, text):
    return first + text.replace("\n", f"\n{later}")


@pytest.mark.parametrize(
    "markdown",
    [
        f"{SPAN} fails.\n\n<details>\n<summary>The file</summary>\n\n{XML}\n\n</details>",
        inside("1. ", "   ", f"{SPAN}\n{XML}"),
        inside("> - ", ">   ", f"{SPAN}\n{XML}"),
        f"| Call | Gives |\n|---|---|\n| {SPAN} | `a \\| <!-- b -->` |",
        f"# {SPAN} #\n\n[{SPAN}](https://example.invalid/a)",
        "the `<!--` token, and `-->`\n``a ` <!-- b\nc --> d``",
        "    <!-- indented -->\n    code",
        "an open <!-- in a line, \\<!-- an escaped one \\--\\> and &lt;!-- this",
        "if a < b and c > d, List<String>, Map<K, V>, a[0](x), <https://example.invalid>, <script>go()</script>",
        "A pasted log:" + " [0m[31merror" * 50,
        "A claim.[^1]\n\n[^1]: Its\n    source.\n\n[^2] is none.",
        "👩\u200d👧 ❤\ufe0f `👩\u200d👧` 1\ufe0f\u20e3 \u0645\u06cc\u200c\u0631\u0648\u0645",
    ],
)
def test_what_is_on_show_arrives_as_it_was_typed(markdown):
    assert read(markdown).text == read(markdown.replace("\n", "\r\n")).text == markdown


@pytest.mark.parametrize(
    ("markdown", "visible"),
    [
        ("a<!-- secret\nsecret -->d", "ad"),
        ("> `a` <!-- secret\n> secret --> b", "> `a`  b"),
        ("a\n<!-- never closed\n\nsecret", "a"),
        ("<div><!--\n\n```\nsecret -->\n```\n\n<!-- secret -->b", "<div>b"),
        ("<div>\n```\n<!-- secret -->\n```", "<div>\n```\n\n```"),
        ("\u200b```\n<!-- secret -->\n\u200b```", "```\n\n```"),
        ("a <?secret?> <![CDATA[secret]]> <!SECRET> <secret words>b", "a    b"),
        ("<p title='secret'>a</p><svg>secret</svg>", "<p>a</p>"),
        ('<div title="\n\nsecret', ""),
        ("a\n\n[//]: # (secret)\n[secret]:\n  <>\n  'secret'\nb", "a\n\nb"),
        ("[docs][secret]\n\n[secret]: https://example.invalid 'secret'", "[docs](https://example.invalid)"),
        ("[a](b 'secret')[](secret) ![secret](c) [d](<e secret>)", "[a](b) ![image](c) [d](e)"),
        ("<img alt='secret' src=a.png>", '<img src="a.png">'),
        ("a\n[^1]: secret [^1]\n\n    secret\n\nb", "a\nb"),
        ("| a |\n|---|\n| b | secret |", "| a |\n|---|\n| b |"),
        ("a | b\n-|-\n`c | <!-- secret --> `", "a | b\n-|-\n`c |  `"),
        ("```sh secret\na\n```", "```sh\na\n```"),
        ("http://a.invalid/` <!-- secret --> `", "http://a.invalid/`  `"),
        (f"a\u200b\u202e\ufe0f{SMUGGLED}&#xE0041;\x1b\ud800b\té", "ab\té"),
        ("`a\u200bb`\n```\n\ufeffc\x1b[0m\n```", "`a⟨U+200B⟩b`\n```\n⟨U+FEFF⟩c⟨U+001B⟩[0m\n```"),
        (f"`a{SMUGGLED}`", "`a⟨6 invisible⟩`"),
    ],
)
def test_what_a_reader_cannot_see_is_dropped_or_named(markdown, visible):
    assert read(markdown).text == visible


def test_a_title_is_not_markdown():
    assert (
        as_title(f"<!-- a --> in <Foo bar>{SMUGGLED} &#8203; `\u200b`") == "<!-- a --> in <Foo bar> &#8203; `⟨U+200B⟩`"
    )


@settings(max_examples=200)
@given(LINES, st.sampled_from(["", "\n", "\n\n"]), LINES)
def test_a_comment_that_a_renderer_hides_is_always_dropped(before, gap, after):
    markdown = "\n".join(before) + f"{gap}<!-- secret -->{gap}" + "\n".join(after)
    rendered = re.sub(r"<!--(-?>|.*?(-->|\Z))|<[^>]*>", "", RENDERER.render(markdown), flags=re.DOTALL)

    if "secret" not in html.unescape(rendered) and "[^" not in markdown:
        assert "secret" not in read(markdown).text
    assert len(read(markdown).text) == len(read(markdown).own_words)


@given(st.lists(st.sampled_from(["> ", "- ", "1. "]), max_size=4), st.lists(st.sampled_from(PIECES), max_size=8))
def test_a_fence_arrives_whole_however_it_is_nested(marks, pieces):
    first = "".join(marks)
    markdown = inside(first, re.sub(r"[^>]", " ", first), "\n".join(["~~~~~", *pieces, "~~~~~"]))

    assert read(f"<details>\n\n{markdown}").text == f"<details>\n\n{markdown}"


def test_images_and_links_count_only_where_they_show():
    reading = read(
        "![a](1.png) ![b][two] <IMG width=3 SRC='3.png?a&amp;b'> [![c](4.png)](5) https://a.invalid/6.\n\n"
        "`![no](no)` <!-- ![no](no) --> \\![7](7)\n\n    ![no](no)\n\n[two]: 2.png\n[unused]: no\n\n"
        "<div><!--\n\n![no](no) https://a.invalid/no"
    )

    assert reading.images == ("1.png", "2.png", "3.png?a&b", "4.png")
    assert reading.links == ("5", "https://a.invalid/6", "7")


@pytest.mark.parametrize(("opening", "kept"), [("> ", ""), ("[", "a\n\n"), ("![", "a\n\n")])
def test_text_that_is_too_intricate_to_judge_is_left_out_with_a_note(opening, kept):
    assert read(f"a\n\n{opening * 50}<!-- secret -->](b)\n\nc").text == kept + LEFT_OUT


def test_many_references_to_a_long_address_do_not_multiply_the_text():
    markdown = "[a] " * 500 + f"\n\n[a]: {'b' * 2000}"

    assert len(read(markdown).text) <= len(markdown)
