"""The project's formatters run on the changed files before the proof."""

from contextlib import closing
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from bot.proof import Prover
from bot.proof.formatting import Formatting
from bot.proof.touched_lines import format_touched_lines
from bot.sandbox import open_sandbox
from bot.workspace import open_workspace
from tests.support.github_project import FIXED, SHELL_CALC, fix, write
from tests.support.model import call, reflection, submit
from tests.support.programs import require
from tests.support.projects import commit, make_repository
from tests.support.registry import wheel
from tests.support.task_runner import shell_settings

HOOKS = ".pre-commit-config.yaml"
TIDY = "def total(prices):\n    return 0\n"
UNTIDY = "RATES = { 'a':1 }\ndef total(prices):\n    tax=0\n    return 0\n"


def hooks(*entries, repo="local"):
    return {HOOKS: yaml.safe_dump({"repos": [{"repo": repo, "rev": "v1.0.0", "hooks": list(entries)}]})}


def local(script):
    return hooks({"id": "fmt", "entry": "sh fmt", "language": "system", "files": r"\.(sh|json)$"}) | {"fmt": script}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    require("bwrap")
    with open_workspace(make_repository(tmp_path_factory.mktemp("calc"), SHELL_CALC)) as opened:
        yield opened


@pytest.fixture
def formatted(workspace):
    """Format a patch on a base. Returns the files that then differ from the base, and the notes."""

    def run(base, patch, **settings):
        settings = shell_settings(settings)
        start = workspace.compose(workspace.tracked_tree(), {path: text.encode() for path, text in base.items()})
        tree = workspace.compose(start, {path: text and text.encode() for path, text in patch.items()})
        with (
            open_sandbox(settings.sandbox, workspace.checkout) as sandbox,
            closing(Prover(workspace, sandbox, settings, start, None, print)) as prover,
        ):
            result = Formatting(prover.executor, print).format(start, tree)
        files = workspace.read_many(result.tree, workspace.compare(start, result.tree).paths)
        return {path: content.decode() for path, content in files}, " ".join(each.message for each in result.notes)

    return run


def test_only_what_the_patch_touches_is_formatted(formatted, full_python):
    base = {"Makefile": "format:\n\truff format .\n", "tidy.py": TIDY, "untidy.py": UNTIDY, "other.py": UNTIDY}
    base |= {".gitattributes": "tidy.py eol=crlf\n"}
    patch = {path: base[path].replace("return 0", "return sum( prices )") for path in ("tidy.py", "untidy.py")}

    files, notes = formatted(base, patch | {"new.py": "a=1"})

    assert files == {path: text.replace("( prices )", "(prices)") for path, text in patch.items()} | {
        "new.py": "a = 1\n"
    }
    assert not notes


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ('echo 2 > "$1"; echo no luck; exit 1', "exited 1, and said: no luck"),
        ('rm "$1"', "emptied or broke `a.json`"),
        ('echo "[" > "$1"', "emptied or broke `a.json`"),
        (r"""printf '["\357\277\275"]' > "$1" """, "emptied or broke `a.json`"),
        ("absent-formatter", "not installed"),
        ("sleep 60", "did not finish in time"),
    ],
)
def test_a_formatter_that_goes_wrong_costs_only_a_note(formatted, script, said):
    test = {"command": "sh check {report}", "timeout": 1 if "sleep" in script else 60}

    files, notes = formatted(local(script), {"a.json": "[ 1 ]"}, test=test)

    assert files == {"a.json": "[ 1 ]"} and said in notes


def test_the_formatters_and_their_scripts_are_those_of_the_base(formatted):
    base = local('grep -q " " "$1" || exit 0; sed -i "s/ //g" "$1"; exit 1')
    patch = {"a.json": "[ 1 ]", "fmt": 'echo 2 > "$1"', HOOKS: "repos: []"}

    assert formatted(base, patch) == (patch | {"a.json": "[1]"}, "")


def test_the_ruff_format_hook_tidies_the_models_spacing(formatted, full_python):
    base = hooks({"id": "ruff-format"}, repo="https://example.invalid/ruff-pre-commit") | {"tidy.py": TIDY}

    files, notes = formatted(base, {"tidy.py": TIDY.replace("return 0", "return sum( prices )")})

    assert (files, notes) == ({"tidy.py": TIDY.replace("return 0", "return sum(prices)")}, "")


def test_a_file_that_is_only_moved_stays_as_it_is(formatted):
    base = hooks({"id": "trailing-whitespace"}, repo="https://example.invalid/hooks") | {"old.sh": "a=1  \n"}

    files, _ = formatted(base, {"old.sh": None, "moved.sh": "a=1  \n", "new.sh": "b=1  \n"})

    assert files == {"moved.sh": "a=1  \n", "new.sh": "b=1\n"}


def test_a_part_that_formats_to_another_program_is_not_kept(formatted):
    patch = {"list.sh": "c\nb\nd\na\n"}

    files, notes = formatted(local('sort -o "$1" "$1"') | {"list.sh": "c\nb\n"}, patch)

    assert files == patch and "would change other lines too" in notes


@pytest.mark.slow
def test_a_missing_formatter_is_installed_as_pinned_unless_setup_forbids_it(formatted, registry):
    source = "import sys\ndef main():\n    open(sys.argv[-1], 'w').write('a = 1\\n')\n"
    [(path, content)] = wheel("yapf", "1.0.0", source, script="yapf").items()
    registry.add_wheel(Path(path).name, content)
    base = hooks({"id": "yapf"}, repo="https://example.invalid/yapf")

    assert "not installed" in formatted(base, {"a.py": "a=1"}, setup="none")[1] and not registry.requests
    assert formatted(base, {"a.py": "a=1"}) == ({"a.py": "a = 1\n"}, "")


@pytest.mark.slow
@pytest.mark.shell
def test_the_proven_patch_is_the_formatted_one_and_the_model_can_edit_on(miracle):
    commit(miracle.repository, local('sed -i "s/  *;/;/" "$@"'))
    wrong = write("calc.sh", FIXED.replace("$2));", "$2))  ;").replace("* 2", "* 3"))
    mend = call("edit", path="calc.sh", old=FIXED.replace("* 2", "* 3"), new=FIXED.replace("$2));", "$2)) ;"))

    ran = miracle.fix(fix(wrong), reflection(), [mend, submit()], flags=["--apply"])

    assert "formatters rewrote these files, so read them again before you edit: calc.sh" in miracle.model.told()[-1]
    assert ran.ending == ("patched", "proven", 0) and ran["usage"]["requests"] == 3
    assert (miracle.repository / "calc.sh").read_text() == FIXED


@pytest.mark.slow
@pytest.mark.shell
def test_formatting_that_fails_the_proof_is_undone(miracle):
    commit(miracle.repository, local('sed -i "s/+/*/" "$@"'))

    ran = miracle.fix(fix(), flags=["--apply"])

    assert ran["verdict"] == "proven" and "since it failed the proof" in ran.read("report.md")
    assert (miracle.repository / "calc.sh").read_text() == FIXED


@pytest.mark.parametrize(
    ("old", "new", "whole", "expected"),
    [
        (b"a=1\r\n", b"a=1\r\nb=2\r\n", b"a = 1\nb = 2\n", b"a=1\r\nb = 2\r\n"),
        (b"{\n  a\n}\n", b"{\n  a\n  b\n}\n", b"{\n    a\n    b\n}\n", b"{\n  a\n  b\n}\n"),
        (b"a=1\n", b"a=1\nf(b,c)\n", b"a = 1\nf(\n  b,\n  c,\n)\n", b"a=1\nf(\n  b,\n  c,\n)\n"),
    ],
)
def test_touched_lines_stay_in_step_with_the_rest(old, new, whole, expected):
    assert format_touched_lines(old, new, whole) == expected


@given(*[st.text("ab \n", max_size=16).map(str.encode)] * 2)
def test_a_file_is_left_alone_unless_both_the_patch_and_the_formatter_change_it(one, other):
    assert format_touched_lines(one, one, other) == one
    assert format_touched_lines(other, one, one) == one
