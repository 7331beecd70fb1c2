import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.agent import files
from bot.agent.calls import Refusal
from bot.agent.files import replacements
from bot.workspace import open_workspace
from tests.support.projects import make_repository

NESTED = "class A:\n    def f(self):\n        x = 1\n        return x\n"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    many = "".join(f"needle = {number}\n" for number in range(1000))
    project = {"pkg/values.py": many, "pkg/other.py": "needle(a.b)\n", "logo.png": b"\x89PNG\0", "run.sh": "true\n"}
    with open_workspace(make_repository(tmp_path_factory.mktemp("project"), project)) as opened:
        yield opened


@pytest.fixture(scope="module")
def working_copy(workspace):
    tree = workspace.tracked_tree()
    return workspace.working_copy(tree, workspace.environment(tree))


def edited(working_copy, content, old, new):
    working_copy.write("a.py", content if isinstance(content, bytes) else content.encode())
    files.edit(working_copy, "a.py", old, new)
    return working_copy.read("a.py")


@pytest.mark.parametrize(
    ("content", "old", "new", "expected"),
    [
        (b"a = 1\r\nb = 2\r\n", "a = 1\nb = 2", "a = 1\nb = 3\nc = 4", b"a = 1\r\nb = 3\r\nc = 4\r\n"),
        (b"a = 1\r\nb = 2\r\n", "\nb = 2\n", "\nb = 3\n", b"a = 1\r\nb = 3\r\n"),
        (b"a = 1\nb = 2\r\nc = 3\n", "c = 3", "c = 4", b"a = 1\nb = 2\r\nc = 4\n"),
        (b"a = 1\nb = 2", "a = 1\r\nb = 2", "a = 1\r\nb = 3", b"a = 1\nb = 3"),
        (b"# caf\xe9\na = 1\n", "a = 1", "a = 2", b"# caf\xe9\na = 2\n"),
        (b"# caf\xe9\n", "café", "thé", b"# th\xe9\n"),
        (b"\xef\xbb\xbfa = 1\n", "a = 1", "a = 2", b"\xef\xbb\xbfa = 2\n"),
        (b"a = 1  \nb = 2\nc = 3\n", "a = 1\nb = 2\n", "", b"c = 3\n"),
    ],
)
def test_an_edit_keeps_encoding_and_line_ends(working_copy, content, old, new, expected):
    assert edited(working_copy, content, old, new) == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x = 1\nreturn x", "x = 1\nif x:\n    return x"),
        (
            "            x = 1\n            return x\n",
            "            x = 1\n            if x:\n                return x\n",
        ),
        ("return x", "if x:\n    return x"),
        ("return x", "if x:\n            return x"),
    ],
)
def test_an_edit_forgives_uniform_indentation(working_copy, old, new):
    assert edited(working_copy, NESTED, old, new).decode() == NESTED.replace("return x", "if x:\n            return x")


def test_an_edit_quoted_with_too_little_indentation_stays_in_its_block(working_copy):
    after = edited(working_copy, "def f():\n    if a:\n        b()\n", "    b()", "    b()\n    c()")
    assert after == b"def f():\n    if a:\n        b()\n        c()\n"


def test_an_edit_may_go_on_at_a_lower_level(working_copy):
    assert edited(working_copy, NESTED, "return x", "return x\n\n\nB = 2").decode() == NESTED + "\n\nB = 2\n"


@pytest.mark.parametrize(
    ("content", "old", "expected"),
    [
        ("a = 1\nb = 2\na = 1\na = 1\n", "a = 1", r"occurs 3 times[\s\S]*1\|a = 1[\s\S]*4\|a = 1"),
        ("x\nx\nx\n", "x\nx", "occurs 2 times"),
        ("if a:\n  b\n  c\nelse:\n  b\n  c\n", "b\nc", "occurs 2 times"),
        ("\n" * 50 + NESTED, "return y", r"not in the file[\s\S]*54\|        return x"),
        (NESTED, "x = 1\n  return x", "not in the file"),
        (NESTED, "", "`old` is empty"),
        ("", "a", "The file is empty"),
        (b"# caf\xe9\n", "caf", "cannot hold '€'"),
    ],
)
def test_a_doubtful_edit_leaves_the_file_untouched_and_shows_why(working_copy, content, old, expected):
    with pytest.raises(Refusal, match=expected):
        edited(working_copy, content, old, "€")
    assert working_copy.read("a.py") == (content if isinstance(content, bytes) else content.encode())


@given(st.text("ab \n", max_size=12), st.text("ab \n", max_size=12), st.text("c \n", max_size=6), st.booleans())
def test_an_edit_changes_only_what_it_names(before, after, new, crlf):
    def saved(text):
        return text.replace("\n", "\r\n") if crlf else text

    assert replacements(saved(f"{before}X\nY{after}"), "X\nY", new)[0] == saved(before + new + after)


def test_a_syntax_error_is_reported_at_once_unless_it_was_there(working_copy):
    working_copy.write("a.py", b"a = 1\n")
    assert "syntax error" in files.edit(working_copy, "a.py", "1", "(1")
    assert files.edit(working_copy, "a.py", "a", "b") == "Edited a.py."


def test_writing_over_a_file_keeps_its_line_ends_and_mode(working_copy):
    working_copy.write("run.sh", b"one\r\ntwo")
    (working_copy.dirs.tree / "run.sh").chmod(0o755)

    files.write(working_copy, "run.sh", "three\n", append=True)
    assert working_copy.read("run.sh") == b"one\r\ntwo\r\nthree\r\n"
    files.write(working_copy, "run.sh", "four\n", append=False)
    assert working_copy.read("run.sh") == b"four\r\n"
    assert (working_copy.dirs.tree / "run.sh").stat().st_mode & 0o100


@pytest.mark.parametrize(
    ("path", "start", "end", "ending"),
    [
        ("pkg/values.py", 2, 3, "2|needle = 1\n3|needle = 2"),
        ("pkg/values.py", 1, None, "300|needle = 299\n[1000 lines in all: read on with start=301]"),
        ("pkg/values.py", 1000, -1, "1000|needle = 999"),
        ("pkg/values.py", 2000, None, "has 1000 lines."),
        ("pkg", 1, None, "other.py\nvalues.py"),
        ("pkg/value.py", 1, None, "Nearest: pkg/values.py."),
        ("logo.png", 1, None, "binary file of 5 bytes."),
    ],
)
def test_reading_shows_numbered_lines_or_what_to_do(working_copy, path, start, end, ending):
    assert files.read(working_copy, path, start, end).endswith(ending)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("needle(", "pkg/other.py\n1|needle(a.b)"),
        (r"= 99\d$", "1000|needle = 999"),
        ("needle", "matches not shown"),
        ("values.py", "pkg/values.py"),
        ("absent(", "not a valid regex"),
        ("absent", "No matches."),
    ],
)
def test_search_takes_text_a_regex_or_a_name_and_is_capped(workspace, query, expected):
    found = files.search(workspace, workspace.tracked_tree(), query)
    assert expected in found
    assert len(found.splitlines()) < 50
