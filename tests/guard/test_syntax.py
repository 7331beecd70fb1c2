import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.guard import added_syntax_error, syntax_error


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("a.py", b"x = 1\ndef f(:\n"),
        ("tests/test_invalid_keys.py", b"x = 1\ndef f(:\n"),
        ("A.PY", b"if x:\r\npass\r\n"),
        ("package.json", b'{"a": 1,\n "b" 2}'),
        ("tsconfig.json", b'{ // options\n "a" 1}'),
        ("a.toml", b"a = 1\nb = \n"),
        ("a.toml", b"a = 1\nb = {c = 1,\n"),
        ("a.yml", b"a:\n\tb: 1\n"),
        ("pom.xml", b"<a>\n<b></a>"),
        ("a.yml", b"run: ${{ x }}\nb: c: d\n"),
    ],
)
def test_an_error_names_its_line(path, content):
    assert "line 2" in syntax_error(path, content)


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("a.py", b"\xef\xbb\xbfx = '\\d'\r\n"),
        ("a.py", b"# coding: latin-1\nx = '\xe9'\n"),
        ("a.json", b'\xef\xbb\xbf{"a": 1}\r\n'),
        ("tsconfig.base.json", b'{/* a */ "url": "http://x/*", // b\n "list": [1,],}'),
        (".vscode/settings.json", b"// none\n"),
        ("a.toml", b"\xef\xbb\xbfa = 1\r\n"),
        ("stack.yaml", b"a: !Ref b\n---\nc: !!python/name:os.getcwd\n"),
        ("chart/deploy.yaml", b"{{- if .Values.on }}\na: {{ .b }}: c\n{{- end }}\n"),
        ("{{cookiecutter.name}}/a.py", b"import {{ name }}\n"),
        ("tests/fixtures/broken.json", b"{"),
        ("tests/cases/invalid_key.toml", b"a"),
        ("a.xml", b'<?xml version="1.0" encoding="Shift_JIS"?><a/>'),
        ("a.xml", b'<!DOCTYPE a SYSTEM "absent.dtd"><a>&nbsp;</a>'),
        ("a.xml", b'<!DOCTYPE a [<!ENTITY never_expanded "<">]><a>&never_expanded;</a>'),
        ("configs/base.json", b'{"compilerOptions": {}, // shared\n}'),
        ("a.toml", b"a = {\n  b = 1,\n}\n"),
        ("a.yml", b"a:\tb\t# c\n"),
        ("notes.md", b"def f(:"),
    ],
)
def test_what_a_file_type_allows_is_not_blamed(path, content):
    assert syntax_error(path, content) is None


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("a.ipynb", b'{"cells": []}', b'{"cells":\n [}'),
        ("a.jsonl", b"{}\n{}\n", b"{}\n{\n"),
        ("a.json", b"{ // why\n}", b'{ // why\n "a" 1}'),
        ("a.json", "{}".encode("utf-16"), "{\n,}".encode("utf-16")),
        ("a.json", b'["caf\xe9"]', b'["caf\xe9"\n 1]'),
        ("Pipfile", b"a = 1\n", b"a = 1\nb =\n"),
        ("play.yml", b'a: "{{ b }}"\n', b'a: "{{ b }}"\nc: d: e\n'),
        ("a.yml", b"a: &x 1\nb: *x\n", b"a: 1\nb: *x\n"),
        ("App.config", b"<a/>", b"<a>\n</b>"),
        ("a.xml", b"<a/>", '<?xml version="1.0" encoding="Shift_JIS"?>\n<a>表</b>'.encode("shift_jis")),
        ("setup.cfg", b"[a]\n", b"[a]\n[a]\n"),
        ("app.ini", b"a = 1\n", b"a = 1\n[b\n"),
    ],
)
def test_a_file_that_parsed_must_still_parse(path, old, new):
    assert "line 2" in added_syntax_error(path, old, new)


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("a.json", b"{ // why\n}", b'{ // why\n "a": 1,}'),
        ("a.json", b"{a: 1}", b"{a: 2}"),
        ("a.json", None, "{}".encode("utf-16")),
        ("a.yml", b"a: 1\n", b"{% if b %}\na: 1\n{% endif %}\n"),
        ("a.yml", b"a: {{ b }}: c\n", b"a: {{ b }}: d\n"),
        ("php.ini", b"[a]\nextension = a\n", b"[a]\nextension = a\nextension = b\n"),
        ("haproxy.cfg", b"global\n  daemon\n", b"global\n"),
        ("new.cfg", None, b"global\n"),
        ("tests/fixtures/a.json", b"{}", b"{"),
    ],
)
def test_a_file_is_held_only_to_what_it_was(path, old, new):
    assert added_syntax_error(path, old, new) is None


def test_checking_runs_nothing(tmp_path):
    marker = tmp_path / "ran"

    assert syntax_error("a.py", f"open({str(marker)!r}, 'w')".encode()) is None
    assert syntax_error("a.yml", f"!!python/object/apply:os.mkdir [{marker}]".encode()) is None
    assert not marker.exists()


@given(
    st.sampled_from(["a.py", "a.json", "a.jsonc", "a.toml", "a.yml", "a.xml", "a.jsonl", "setup.cfg"]),
    st.binary() | st.text("[]{}:\"'\\/*,\n a").map(str.encode),
)
def test_any_bytes_give_a_message_or_none(path, content):
    assert syntax_error(path, content) != ""
