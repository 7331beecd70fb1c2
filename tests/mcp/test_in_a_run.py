import sys
from pathlib import Path

import pytest

from tests.support.command import KEY
from tests.support.github_project import FIXED, SHELL_CALC, fix
from tests.support.model import call
from tests.support.processes import running
from tests.support.projects import make_repository

SERVER = Path(__file__).with_name("sample_server.py").read_text()


@pytest.fixture
def calc(tmp_path):
    return make_repository(tmp_path / "calc", SHELL_CALC | {"docs_server.py": SERVER})


@pytest.mark.slow
def test_the_model_uses_a_server_on_the_official_package_inside_the_sandbox(miracle, model, tmp_path):
    command = [sys.executable, "docs_server.py", tmp_path.name]
    settings = {
        "test": {"command": "sh check {report}", "strength_seconds": 0},
        "mcp": {"docs": {"command": command, "tools": ["lookup", "read", "surroundings"], "timeout": 120}},
    }
    *work, submit = fix()

    ran = miracle.fix(
        [call("lookup", topic="add"), call("surroundings"), call("unlisted")],
        [*work, call("docs__read", path="calc.sh"), call("docs__lookup", topic="add")],
        [submit],
        settings=settings,
    )

    assert ran.ending == ("patched", "proven", 0)
    answer, surroundings, unlisted = model.told(1)[-3:]
    assert answer == "Question 1: add returns the sum."
    assert "'HOME': '/run/miracle/home'" in surroundings
    assert KEY not in surroundings
    assert "OPENAI" not in surroundings
    assert surroundings.endswith("interfaces ['lo']")
    assert unlisted.startswith("Refused: there is no tool")
    assert model.told(2)[-2:] == [FIXED, "Question 2: add returns the sum."]
    assert sorted(ran["files_modified"]) == ["calc.sh", "tests/test_add.sh"]
    first, *later = (request["tools"] for request in model.requests)
    assert [tool["function"]["name"] for tool in first[-3:]] == ["lookup", "docs__read", "surroundings"]
    assert later == [first, first]
    assert not running(" ".join(command))
