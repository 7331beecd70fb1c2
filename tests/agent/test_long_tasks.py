"""A long task reaches every model whole, as far as its context allows."""

import pytest

from bot.agent.instructions import warn_of_cut_instructions
from bot.agent.loop import BRIEF_TOKENS
from bot.core.task import Task
from bot.locate import brief
from tests.support.github_project import FIXED, fix, give_up, write
from tests.support.model import Fault, call, reflection, submit
from tests.support.task_runner import shell_settings

OVERFLOW = Fault(400, code="context_length_exceeded")
REQUIREMENTS = [
    f"- R{number}: `add` must give {number + 1} for {number} and 1, {'as it says in the manual, ' * 2}so."
    for number in range(440)
]
LONG = "\n".join(["add subtracts", *REQUIREMENTS])


def heard(model, request):
    return len(set(REQUIREMENTS).intersection(model.told(request)[1].splitlines()))


@pytest.mark.shell
def test_all_440_requirements_of_a_40_kb_issue_file_reach_the_model(miracle, model, tmp_path):
    (tmp_path / "issue.md").write_text(LONG)
    model.script(give_up())

    ran = miracle("fix", "--issue-file", tmp_path / "issue.md")

    assert len(LONG) > 40_000
    assert (heard(model, 0), ran["warnings"]) == (440, [])


@pytest.mark.shell
@pytest.mark.parametrize(("copies", "faults", "words"), [(10, 0, "over 400,000 characters"), (1, 2, "did not fit")])
def test_the_user_is_told_of_a_task_that_is_cut(miracle, model, tmp_path, copies, faults, words):
    (tmp_path / "issue.md").write_text(LONG * copies)
    model.script(*[OVERFLOW] * faults, give_up())

    ran = miracle("fix", "--issue-file", tmp_path / "issue.md")

    assert [each["rule"] for each in ran["warnings"]] == ["task_shortened"]
    assert words in ran.printed and words in ran.read("report.md")


def test_compaction_cuts_the_task_last_and_by_steps(runner, model):
    model.script([call("run", command="seq 9000")], OVERFLOW, OVERFLOW, OVERFLOW, OVERFLOW, give_up())

    runner._run(Task(LONG), shell_settings())

    *whole, less, least = (heard(model, each) for each in range(6))
    assert whole == [440] * 4 and 440 > less > least > 100


@pytest.mark.slow
def test_the_reflector_gets_the_whole_task_or_as_much_as_fits(runner, model):
    breaks_double = write("calc.sh", FIXED.replace("* 2", "* 3"))
    model.script([*fix()[:-1], breaks_double, submit()], OVERFLOW, reflection(cause="It triples."), give_up())

    runner._run(Task(LONG), shell_settings())

    assert heard(model, 1) == 440 > heard(model, 2) > 200
    assert "It triples." in model.told()[-1]


@pytest.mark.parametrize(("rules", "is_cut"), [(3, False), (3000, True)])
def test_the_user_is_told_of_instructions_that_the_first_prompt_has_no_room_for(caplog, rules, is_cut):
    text = "".join(f"Keep rule {number}.\r\n" for number in range(rules)).encode()
    files = {"AGENTS.md": text, "CLAUDE.md": b"@AGENTS.md\n", "calc.py": b"def add(): pass\n"}

    warn_of_cut_instructions(files, brief("add subtracts", files, BRIEF_TOKENS))

    assert ["all of AGENTS.md. " in each for each in caplog.messages] == [True] * is_cut
