"""What is written in `--out` destroys no input and no earlier work, and changes no verdict."""

import json

import pytest

from bot.cli.main import main
from bot.run.outputs import read_outputs
from tests.support.folders import contents
from tests.support.github_project import FIX_FILES, FIXED, adding, fix
from tests.support.projects import ISSUE, commit, git, write_files

pytestmark = pytest.mark.shell


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.fixture
def run(miracle, capsys):
    def run(out, *arguments):
        exit_code = main(list(map(str, [*arguments, "--repo", miracle.repository, "--out", out, "--sandbox", "none"])))
        return exit_code, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(("name", "more", "exit_code"), [("new", [], 0), ("check", [], 2), ("new", ["--config=no"], 2)])
def test_the_patch_to_verify_stays_as_it_is(run, out, name, more, exit_code):
    (out / "patch.diff").write_bytes(patch := b"Subject: Mine\n\n" + adding(name))

    assert run(out, "verify", "--patch", out / "patch.diff", *more)[0] == exit_code

    assert [path.read_bytes() for path in out.glob("*.diff")] == [patch]


def test_a_later_run_never_destroys_the_earlier_patch(run, out, calc):
    write_files(calc, FIX_FILES)
    run(out, "verify")
    patch = (out / "patch.diff").read_bytes()
    git(calc, "stash", "--include-untracked")

    for later in (["verify"], ["fix"], ["verify", "--base", "absent"]):
        assert "from before was left in place" in run(out, *later)[1]
        assert ((out / "patch.diff").read_bytes(), read_outputs(out).patch) == (patch, b"")

    write_files(calc, {"notes.txt": "New.\n"})
    assert f"kept as {out}/patch.earlier-1.diff" in run(out, "verify")[1]
    assert (out / "patch.earlier-1.diff").read_bytes() == patch
    assert b"notes.txt" in read_outputs(out).patch


def test_a_transcript_in_out_is_replayed_and_stays_whole(run, out, calc, model):
    model.script(fix()[:1], fix()[1:])
    run(out, "fix", ISSUE)
    recorded = (out / "transcript.jsonl").read_bytes()

    run(out, "fix", ISSUE, "--replay", out / "transcript.jsonl", "--max-requests", 1)

    assert (read_outputs(out).outcome, (out / "transcript.jsonl").read_bytes()) == ("out_of_budget", recorded)


def test_a_run_with_no_transcript_keeps_the_earlier_one(run, out):
    (out / "transcript.jsonl").write_text(recorded := '{"format": 1}\n')

    assert "transcript.earlier-1.jsonl" in run(out, "fix", ISSUE, "--replay", out / "mistyped.jsonl")[1]
    assert (out / "transcript.earlier-1.jsonl").read_text() == recorded


def test_other_inputs_in_out_are_read_and_kept(run, out):
    step = {"id": "fix", "type": "file_operation", "description": "Fix", "files": ["calc.sh"], "content": FIXED}
    files = {"plan.json": json.dumps({"steps": [step]}), "report.md": ISSUE, "result.json": '{"setup": "none"}'}
    write_files(out, files)
    inputs = ["--plan", out / "plan.json", "--issue-file", out / "report.md", "--config", out / "result.json"]

    assert run(out, "fix", "--dry-run", *inputs)[0] == 0

    kept = ("plan.json", "report.earlier-1.md", "result.earlier-1.json")
    assert [(out / name).read_text() for name in kept] == list(files.values())


def test_out_in_the_checkout_leaves_out_only_miracles_files(run, calc):
    sees_outputs = "[ ! -e log.jsonl ] && [ ! -e patch.diff ]\n"
    commit(calc, {"check": (calc / "check").read_text().replace("tests/*.sh", "tests/*.sh test_*.sh")})
    commit(calc, {"test_tidy.sh": sees_outputs})
    write_files(calc, {"test_new.sh": "false\n", "summary.md": "Mine.\n"})

    for _ in range(2):
        assert run(calc, "verify")[0] == 1

        result = read_outputs(calc)
        assert (result.verdict, result.proof.broken, result.proof.already_failing) == ("failed", ("test_new",), ())
        assert result.files_modified == ("summary.md", "test_new.sh")


@pytest.mark.parametrize("command", [["verify"], ["fix", ISSUE], ["mcp"], ["maintain"]])
@pytest.mark.parametrize(("name", "tracked"), [("report.md", True), ("patch.diff", True), ("report.md", False)])
def test_the_users_file_with_an_outputs_name_is_not_written_over(run, calc, command, name, tracked):
    (commit if tracked else write_files)(calc, {name: "Mine.\n"})
    before = contents(calc)

    exit_code, printed = run(calc, *command)

    assert (exit_code, contents(calc)) == (2, before)
    assert f"{calc / name} is" in printed and "Choose another --out" in printed
