"""The file tools honour a declared encoding, and guess none."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.agent import files
from bot.agent.calls import Refusal
from bot.workspace import apply_to_checkout, open_workspace
from bot.workspace.encodings import Declarations, as_utf8
from tests.support.projects import make_repository

# The encoding of each file, and its text around the word to edit.
DECLARED = {
    "coding.py": ("shift_jis", "#!/usr/bin/env python\n# -*- coding: shift_jis -*-\nword = '{}'\n"),
    "magic.rb": ("euc_jp", "# encoding: EUC-JP\nword = '{}'\n"),
    "emacs.el": ("koi8_r", ";; -*- coding: koi8-r-unix -*-\n{}\n"),
    "a.xml": ("cp1251", '<?xml version="1.0" encoding="windows-1251"?>\n<a>{}</a>\n'),
    "a.html": ("gbk", '<!doctype html>\n<head>\n<META charset="GBK">\n<p>{}\n'),
    "a.css": ("iso8859_5", '@charset "ISO-8859-5";\n/* {} */\n'),
    "ru.po": ("koi8_r", 'msgstr ""\n"Content-Type: text/plain; charset=KOI8-R\\n"\n# {}\n'),
    "little.txt": ("utf-16-le", "\ufeffa\r\n{}\r\n"),
    "big.txt": ("utf-16-be", "\ufeff{}\n"),
    "converted.rc": ("utf-16-le", "{}\n"),
    "converted.sql": ("cp1251", "-- {}\n"),
    "wide/a.reg": ("utf-16-be", "a {}\n"),
}
RULES = {
    ".gitattributes": "*.rc working-tree-encoding=UTF-16LE\n*.sql working-tree-encoding=CP1251\n",
    ".editorconfig": "[*]\ncharset = utf-8\n[*.{reg,inf}]\ncharset = utf-16be\n[old/**.txt]\ncharset = latin1\n",
}


def saved(word):
    return {path: text.format(word).encode(encoding) for path, (encoding, text) in DECLARED.items()}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    with open_workspace(make_repository(tmp_path_factory.mktemp("project"), saved("мир") | RULES)) as opened:
        yield opened


@pytest.fixture(scope="module")
def working_copy(workspace):
    tree = workspace.tracked_tree()
    return workspace.working_copy(tree, workspace.environment(tree))


def test_a_declared_encoding_is_kept_from_reading_to_the_users_checkout(workspace, working_copy):
    start = workspace.tracked_tree()
    assert set(files.search(workspace, start, "мир").split("\n")) >= set(DECLARED)
    for path in DECLARED:
        assert "мир" in files.read(working_copy, path, 1, None)
        assert files.edit(working_copy, path, "мир", "дом") == f"Edited {path}."

    tree = workspace.graft(start, working_copy.snapshot(), DECLARED)
    apply_to_checkout(workspace.checkout, workspace.compare(start, tree).diff)

    assert files.search(workspace, tree, "мир") == "No matches."
    assert {path: (workspace.checkout / path).read_bytes() for path in DECLARED} == saved("дом")


@pytest.mark.parametrize(
    ("path", "before", "text", "after"),
    [
        ("old/deep/new.txt", None, "é\n", b"\xe9\n"),
        ("new.rc", None, "é", b"\xe9\0"),
        ("new.py", None, "# coding: latin-1\n'é'\n", b"# coding: latin-1\n'\xe9'\n"),
        ("moved.py", b"# coding: latin-1\n'\xe9'\n", "'é'\n", "'é'\n".encode()),
        ("ascii.py", b"# coding: cp1252\n", "# coding: cp1252\n'€'\n", b"# coding: cp1252\n'\x80'\n"),
        ("no_charset.py", None, "# coding: rot13\n'é'\n", "# coding: rot13\n'é'\n".encode()),
        ("prose.js", None, "// The encoding: latin1 is wrong\n'é'", "// The encoding: latin1 is wrong\n'é'".encode()),
        ("prose.yml", None, "# encoding: latin1\né", "# encoding: latin1\né".encode()),
        ("prose.sh", None, "# Export. Default encoding: latin1\né", "# Export. Default encoding: latin1\né".encode()),
        ("breaks_the_rule.reg", b"ab", "é", "é".encode()),
    ],
)
def test_written_text_follows_what_is_then_declared(working_copy, path, before, text, after):
    if before:
        working_copy.write(path, before)
    files.write(working_copy, path, text, append=False)
    assert working_copy.read(path) == after


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"# coding: koi8-r\na\n", "is in koi8-r, which cannot hold 'é'. Use an escape for U\\+00E9"),
        ("# 表\na\n".encode("shift_jis"), "declares no encoding that fits it, so it cannot hold 'é'"),
    ],
)
def test_a_character_that_the_file_cannot_hold_is_refused(working_copy, content, expected):
    working_copy.write("held.txt", content)
    with pytest.raises(Refusal, match=expected):
        files.edit(working_copy, "held.txt", "a\n", "é\n")
    files.edit(working_copy, "held.txt", "a\n", "b\n")
    assert working_copy.read("held.txt") == content.replace(b"a\n", b"b\n")


@given(st.sampled_from(["utf-16", "ascii", "hex", "idna", "cp932", "utf-8-bom", "none"]), st.binary(max_size=12))
def test_any_declaration_gives_utf8_or_the_same_bytes(name, body):
    for content, declarations in (
        (b"# coding: %s\n%s" % (name.encode(), body), None),
        (body, Declarations(usual=name)),
    ):
        text = as_utf8("a.txt", content, declarations)
        assert text == content or text.decode().encode() == text
