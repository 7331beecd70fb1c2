"""Issue files and patches are UTF-8, with or without a BOM."""

import io

import pytest

from bot.cli.arguments import parse_arguments, typed_issue
from bot.core.errors import SetupError
from tests.support.github_project import SHELL_CALC
from tests.support.projects import make_repository


def issue_in(path, *more):
    return typed_issue(parse_arguments(["fix", "--issue-file", str(path), *more]))


def test_only_line_ends_and_the_bom_are_changed_in_an_issue(tmp_path):
    (tmp_path / "issue.md").write_text("Größe\r\na\fb\x85c\u2028d\x1c.\re\r\n", "utf-8-sig")

    assert issue_in(tmp_path / "issue.md", "More") == "Größe\na\fb\x85c\u2028d\x1c.\ne\n\nMore"


@pytest.mark.parametrize(("text", "encoding"), [("足し算", "shift_jis"), ("café", "cp1252"), ("add", "utf-16-le")])
def test_an_issue_in_another_encoding_is_refused(tmp_path, monkeypatch, text, encoding):
    (tmp_path / "issue.md").write_text(text, encoding)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode(encoding))))

    with pytest.raises(SetupError, match=r"issue\.md is not UTF-8"):
        issue_in(tmp_path / "issue.md")
    with pytest.raises(SetupError, match="Standard input is not UTF-8"):
        issue_in("-")


@pytest.fixture
def calc(tmp_path):
    return make_repository(tmp_path / "calc", SHELL_CALC)


def test_a_patch_in_utf_16_is_refused_by_name(miracle, calc, tmp_path):
    (tmp_path / "fix.diff").write_text("--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+x\n", "utf-16")

    ran = miracle("verify", "--patch", tmp_path / "fix.diff")

    assert ran.ending == ("error", None, 2)
    assert "fix.diff is not UTF-8" in ran["reason"]
