import json
import os
import subprocess
import threading

import pytest

from tests.support.command import EXECUTABLE, cancel_when_running
from tests.support.github_project import BUGGY, FIXED, NEW_TEST, SHELL_CALC, fix, write
from tests.support.model import call, plan, reflection, submit
from tests.support.processes import running, wait_until
from tests.support.projects import ISSUE, commit, make_repository, write_files

TEST = {"id": "test", "type": "testing", "description": "Test", "files": ["tests/test_add.sh"], "content": NEW_TEST}
EDIT = call("edit", path="calc.sh", old="$1 - $2", new="$1 + $2")


def step(name, command=None, **more):
    return {"id": name, "type": "command_execution", "description": f"Do {name}", "command": command} | more


FIX = step("fix", "sed -i 's/$1 - $2/$1 + $2/' calc.sh")


@pytest.fixture
def calc(tmp_path):
    return make_repository(tmp_path / "calc", SHELL_CALC)


@pytest.fixture
def carry_out(miracle, tmp_path):
    def run(*steps, flags=(), **fields):
        (tmp_path / "steps.json").write_text(json.dumps({"steps": steps, **fields}))
        return miracle("fix", "--plan", tmp_path / "steps.json", *flags)

    return run


def statuses(ran):
    return {each["id"]: each["status"] for each in ran["plan"]["steps"]}


def test_commands_and_contents_are_proven_with_no_model_and_no_key(carry_out, calc, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")

    ran = carry_out(FIX | {"needs": ["test"]}, TEST, flags=["--apply"])

    assert ran.ending == ("patched", "proven", 0)
    assert (ran["usage"]["requests"], ran["model"], ran["proof"]["fixed"]) == (0, None, ["test_add"])
    record = ran["plan"]["steps"][0]
    assert (record["status"], record["files"], record["commands"]) == ("done", ["calc.sh"], [FIX["command"]])
    assert (calc / "calc.sh").read_text() == FIXED


def test_a_failed_step_is_rolled_back_and_those_that_need_it_are_skipped(runner):
    broken = step(
        "broken", "echo half >> calc.sh; echo new.sh > .gitignore; touch new.sh; rm check; echo no luck; exit 3"
    )

    ran = runner.carry_out(
        TEST, broken, step("next", "touch a", needs=["broken"]), step("last", needs=["next"]), FIX
    )  # fmt: skip

    assert statuses(ran) == {"test": "done", "broken": "failed", "next": "skipped", "last": "skipped", "fix": "done"}
    assert ran["files_modified"] == ["calc.sh", "tests/test_add.sh"]
    assert "half" not in ran.read("patch.diff")
    assert ran["usage"]["requests"] == 0
    assert "step broken failed, and 2 more steps skipped" in ran["reason"]
    assert "no luck" in ran.read("report.md").partition("<details>")[0]


@pytest.mark.parametrize(
    ("only", "why"),
    [
        (step("a", "false"), "step a failed"),
        (step("a", "rm -rf /"), "step a failed"),
        (step("a", "echo 'double() { echo 0; }' >> calc.sh"), "test_double"),
        (step("a", files=[".github/workflows/ci.yml"], content="on: push\n"), "is protected"),
        (step("a", files=[".git/config"], content=""), "step a failed"),
    ],
)
def test_a_plan_that_comes_to_nothing_good_gives_up_without_asking_a_model(runner, model, only, why):
    ran = runner.carry_out(only)

    assert (ran["outcome"], ran.exit_code, model.requests) == ("gave_up", 1, [])
    assert why in ran["reason"] + str(ran["proof"]["broken"])


def test_what_a_step_makes_is_in_the_patch_or_is_pointed_out(carry_out, calc):
    commit(calc, {".gitignore": "dist/\n"})
    write_files(calc, {"mine.txt": "Untracked.\n"})

    ran = carry_out(
        step("unnamed", "echo a > order.log; mkdir tmp; echo b > tmp/b.txt"),
        step("named", "echo c > results.xml; echo d >> mine.txt", files=["results.xml", "mine.txt"]),
        step("ignored", files=["dist/e.txt"], content="e"),
    )

    assert ran["files_modified"] == ["order.log", "results.xml"]
    assert ran["plan"]["left_out"] == ["tmp/b.txt", "mine.txt", "dist/e.txt"]
    assert "tmp/b.txt, mine.txt, dist/e.txt" in ran["reason"]


def test_independent_steps_run_at_once_and_fail_alone(runner):
    def meet(own, other):  # Each waits for the other, through a file that is in no patch.
        return (
            f"touch ~/{own}; timeout 60 sh -c 'until [ -e ~/{other} ]; do sleep 0.05; done' && echo {own} > {own}.txt"
        )

    ran = runner.carry_out(
        step("a", meet("a", "b"), files=["a.txt"]), step("b", meet("b", "a") + " && false", files=["b.txt"])
    )

    assert (statuses(ran), ran["files_modified"]) == ({"a": "done", "b": "failed"}, ["a.txt"])


@pytest.mark.parametrize("files", [lambda name: [], lambda name: ["calc.sh"], lambda name: [f"{name}.txt"]])
def test_steps_that_share_a_file_run_in_order_whatever_they_declare(runner, files):
    lines = [("a", "sleep 0.2; echo '# a' >> calc.sh"), ("b", "echo '# b' >> calc.sh")]

    ran = runner.carry_out(*(step(name, command, files=files(name)) for name, command in lines))

    assert ran.patched("calc.sh") == BUGGY + "# a\n# b\n"


def test_a_failed_step_leaves_nothing_in_the_file_of_one_that_ran_beside_it(runner):
    stray = step("b", "echo stray >> calc.s?; false", files=["b.txt"])

    ran = runner.carry_out(step("a", "echo '# a' >> calc.sh", files=["calc.sh"]), stray)

    assert statuses(ran) == {"a": "done", "b": "failed"}
    assert ran.patched("calc.sh") == BUGGY + "# a\n"


def test_a_deployment_is_never_run_and_the_network_needs_approval(carry_out):
    deploy = step("ship", "touch shipped.txt", type="deployment")
    steps = (TEST, deploy, step("fetch", f"{FIX['command']}; true || pip install left-pad"))

    asked = carry_out(*steps)
    ran = carry_out(*steps, flags=["--approve", asked["approvals"][0]["id"]])

    assert (asked["outcome"], statuses(asked)["fetch"]) == ("awaiting_approval", "pending")
    assert (ran["verdict"], statuses(ran)["ship"]) == ("proven", "for_maintainer")
    assert "shipped.txt" not in ran["files_modified"]


def test_resume_takes_a_mended_plan_and_repeats_no_finished_step(carry_out):
    once = step("once", "cat /proc/sys/kernel/random/uuid > stamp.txt")

    first = carry_out(once, step("fix", "false"), TEST | {"needs": ["fix"]})
    second = carry_out(once, FIX, TEST | {"needs": ["fix"]}, flags=["--resume"])
    changed = carry_out(once | {"command": once["command"] + " " + "# new"}, FIX, TEST, flags=["--resume"])

    assert second.ending == ("patched", "proven", 0)
    assert first.read("patch.diff") in second.read("patch.diff")
    assert first.read("patch.diff") not in changed.read("patch.diff")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "flags", "meanwhile", "runs_again"),
    [
        ("calc.sh", [], {}, False),
        ("calc.sh", [], {"calc.sh": "# Edited.\n" + BUGGY}, True),
        ("calc.sh", ["--apply"], {}, False),
        ("new.txt", ["--apply"], {}, False),
    ],
)
def test_finished_steps_stand_when_the_code_is_mended_or_the_patch_taken(
    carry_out, calc, file, flags, meanwhile, runs_again
):
    commit(calc, {"script.sh": "false\n"})
    steps = (step("once", f"echo '# once' >> {file}"), step("script", "sh script.sh"))
    carry_out(*steps, flags=flags)
    write_files(calc, {"script.sh": "echo ok > ok.txt\n", **meanwhile})

    ran = carry_out(*steps, flags=["--resume", "--apply"])

    assert (ran.exit_code, "Step once" in ran.printed, ran["plan"]["left_out"]) == (0, runs_again, [])
    assert ((calc / file).read_text().count("# once"), (calc / "ok.txt").read_text()) == (1, "ok\n")


@pytest.mark.slow
@pytest.mark.parametrize("stop", ["kill", "cancel"])
def test_a_stopped_plan_resumes_at_the_step_that_was_running(miracle, carry_out, tmp_path, stop):
    sleep, once = f"sleep 600.{os.getpid()}", step("once", "echo once >> notes.txt")
    steps = (once, step("fix", f"echo half >> notes.txt; {sleep}"), TEST)
    if stop == "kill":
        (tmp_path / "steps.json").write_text(json.dumps({"steps": steps}))
        line, out = miracle.line("fix", "--plan", tmp_path / "steps.json")
        environment = os.environ | {"TMPDIR": str(tmp_path)}  # A killed process cannot remove its copies.
        with subprocess.Popen([EXECUTABLE, *line], stdout=subprocess.DEVNULL, env=environment) as process:
            wait_until(lambda: running(sleep), 120)
            process.kill()
    else:
        threading.Thread(target=cancel_when_running, args=[sleep], daemon=True).start()
        out = carry_out(*steps).out

    ran = carry_out(once, FIX, TEST, flags=["--resume"])

    assert ran["verdict"] == "proven"
    assert "Step once" in (out / "log.jsonl").read_text()
    assert "Step once" not in ran.printed
    assert "half" not in ran.read("patch.diff")


def test_the_plan_that_a_dry_run_wrote_is_carried_out(miracle, model):
    planned = miracle.fix([plan()], flags=["--dry-run"])
    model.script(fix()[1:])

    ran = miracle("fix", ISSUE, "--plan", planned.out / "plan.json")

    assert ran.ending == ("patched", "proven", 0)
    assert statuses(ran) == {"test": "done", "fix": "done"}
    assert "Correct the operator" in model.told()[1]


def test_a_dry_run_of_a_supplied_plan_runs_nothing(carry_out, model):
    ran = carry_out(FIX, step("think"), flags=["--dry-run"])

    assert (ran["outcome"], ran["commands_executed"], model.requests) == ("planned", [], [])


MIXED = (
    TEST,
    step("fix", files=["calc.sh"]),
    step("copy", "cp calc.sh copy.txt", needs=["fix"]),
    step("sign", needs=["copy"]),
)


def test_scripted_steps_run_before_between_and_after_the_coders(runner, model):
    sign = call("write", path="copy.txt", content="signed\n", append=True)
    model.script([plan(), EDIT, call("finish_step", id="fix"), sign, submit()])

    ran = runner.carry_out(*MIXED, step("count", "wc -l < copy.txt > count.txt", needs=["sign"]))

    assert (ran["verdict"], ran["usage"]["requests"], set(statuses(ran).values())) == ("proven", 1, {"done"})
    assert NEW_TEST in model.told()[1]
    assert ran.patched("copy.txt") == FIXED + "signed\n"
    assert ran.patched("count.txt") == "7\n"


def test_a_coder_who_submits_early_is_given_the_steps_that_then_became_ready(runner, model):
    model.script([EDIT, submit()], [write("signed.txt", "yes\n"), submit()])

    ran = runner.carry_out(*MIXED)

    assert "Now carry out sign" in model.told()[-1]
    assert [each["files"] for each in ran["plan"]["steps"][1:]] == [["calc.sh"], ["copy.txt"], ["signed.txt"]]


def test_a_rollback_keeps_the_steps_that_ran_before_the_coder(runner, model):
    model.script([write("calc.sh", ""), submit()], reflection(rollback=True, to_step="test"), [EDIT, submit()])

    ran = runner.carry_out(TEST, step("note", "echo once >> notes.txt"), step("fix"))

    assert (ran["verdict"], ran.patched("notes.txt")) == ("proven", "once\n")
    assert ran.printed.count("Step note") == 1


def test_a_committed_template_is_found_by_name_and_its_values_stay_text(miracle, calc):
    template = (
        "variables: {file: notes.txt}\n"
        "title: Write {{ file }}\n"
        "steps:\n"
        "  - {id: say, type: file_operation, description: Say it, command: 'echo \"{{ words }}\" > {{ file }}'}\n"
    )
    commit(calc, {".github/miracle/plans/say.yml": template})
    words = 'it\'s $(touch x) "so"'

    ran = miracle("fix", "--plan", "say", "--var", f"words={words}", "--apply")

    assert (ran["title"], ran["files_modified"]) == ("Write notes.txt", ["notes.txt"])
    assert (calc / "notes.txt").read_text() == f"{words}\n"


def test_a_wrong_plan_is_a_wrong_call(carry_out):
    ran = carry_out(step("a", needs=["b"]))

    assert (ran.exit_code, ran["outcome"]) == (2, "error")
    assert "needs the unknown step 'b'" in ran.printed


def test_a_gate_fails_at_its_first_failing_line_and_skips_a_step_that_inherits_the_need(miracle, calc, tmp_path):
    (tmp_path / "plan.yml").write_text("""\
x-gated: &gated {type: command_execution, description: Go on, needs: [gate]}
steps:
  - id: gate
    type: testing
    description: Check
    command: |
      test -e absent
      echo checked
  - <<: *gated
    id: later
    command: echo x > later.txt
""")

    ran = miracle("fix", "--plan", tmp_path / "plan.yml")

    assert (ran["outcome"], statuses(ran)) == ("gave_up", {"gate": "failed", "later": "skipped"})
