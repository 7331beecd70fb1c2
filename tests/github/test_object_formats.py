import pytest

from tests.support.github import GitHub
from tests.support.github_events import labelled
from tests.support.github_project import FIX_FILES, SHELL_CALC, fix


@pytest.fixture(params=[("sha256", "sha1"), ("sha1", "sha256")], ids=lambda pair: pair[0])
def github(request, tmp_path, monkeypatch):
    remote, default = request.param
    monkeypatch.setenv("GIT_DEFAULT_HASH", default)
    with GitHub(tmp_path, SHELL_CALC, object_format=remote) as github:
        github.add_issue("add subtracts", "`add 2 3` prints -1.")
        yield github


def test_both_jobs_take_the_remotes_object_format_whatever_gits_default_is(github, model, run):
    model.script(fix())

    run.in_two_jobs(labelled(github))

    [pull] = github.pulls
    assert github.changed("main", pull.branch) == sorted(FIX_FILES)
