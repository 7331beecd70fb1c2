import pytest

from bot.config.settings import GuardrailSettings
from bot.core.secrets import Secrets
from bot.guard import Risk, assess_patch
from bot.workspace import open_workspace
from tests.support.projects import git, make_repository

SECRET = "made-up-secret-0123456789"
OLD = "import pickle\n\n\ndef load(text):\n    pickle.loads(text)\n    return eval(text)\n"
UNVERIFIED = "import requests\n\n\ndef get(url):\n    return requests.get(url, timeout=5, verify=False)"
FILES = {
    "app.py": OLD,
    "requirements.txt": "six==1.15\n",
    "web/package.json": "{}",
    ".github/workflows/ci.yml": "on: push\n",
    ".bandit": "[bandit]\nskips = B501\n",
    "unfinished.py": "def run()\n    exec(CODE)\n",
    "tests/test_old.py": "exec(CODE)\n",
}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    with open_workspace(make_repository(tmp_path_factory.mktemp("guard") / "project", FILES)) as opened:
        yield opened


@pytest.fixture
def assess(workspace):
    def assess(files, **settings):
        base = workspace.commit_tree("HEAD")
        contents = {path: text.encode() if isinstance(text, str) else text for path, text in files.items()}
        patch = workspace.compare(base, workspace.compose(base, contents))
        return assess_patch(workspace, patch, GuardrailSettings(**settings), Secrets([SECRET]))

    return assess


def rules(findings):
    return [finding.rule for finding in findings]


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"app.py": "LIMIT = max(1, 2)\n" + OLD},
        {"app.py": OLD.replace("    ", "\t").replace("\n", "\r\n")},
        {"app.py": None, "moved/app.py": OLD},
        {"new.py": "import ast, re\nast.literal_eval('eval(x)')  # exec(y)\nmodel.eval()\nre.compile('x').exec()\n"},
        {"new.py": "import random, subprocess\nassert random.random()\nsubprocess.run(['git', 'log'], shell=False)\n"},
        {"new.py": "from interpreter import eval\neval(tree)\n"},
        {"tests/test_new.py": "import pickle\n\ndef test_it():\n    assert pickle.loads(open('/tmp/x').read())\n"},
        {"requirements.txt": "Six==1.16\n", "pyproject.toml": "[project]\ndependencies = ['six']\n"},
        {"pyproject.toml": "[project]\nname = 'my_app'\noptional-dependencies = {all = ['My-App[a,b]']}\n"},
        {"unfinished.py": "def run():\n    exec(CODE)\n"},
        {"tests/fixtures/app/package.json": '{"dependencies": {"left-pad": "1"}}'},
        {"README.md": "Never call eval(text).\n", "logo.png": b"\x89PNG\0\xff"},
    ],
)
def test_everyday_patches_raise_nothing(assess, files):
    assert assess(files).level is Risk.LOW


@pytest.mark.parametrize(
    "code",
    [
        "eval(text)",
        "exec(text)  # nosec",
        "__import__(name)",
        "import builtins\nbuiltins.eval(text)",
        "import os as o\no.system(text)",
        "from os import system as run\nrun(text)",
        "import subprocess\nsubprocess.run(\n    text,\n    shell=True,\n)",
        "import subprocess\nsubprocess.run(['/bin/sh', '-c', text])",
        pytest.param("eval(" + "+".join("a" * 900) + ")", id="deep"),
        "def unfinished(:\neval(text)",
        UNVERIFIED + "  # nosec",
    ],
)
def test_a_risky_added_line_waits_for_approval(assess, code):
    assessment = assess({"app.py": f"{OLD}{code}\n", ".gitattributes": "*.py binary\n"})

    [approval] = assessment.approvals
    assert (assessment.level, approval.kind) == (Risk.HIGH, "risk")
    assert "app.py:" in approval.request


def test_moving_a_risky_call_out_of_the_tests_is_new(assess):
    assert assess({"tests/test_old.py": None, "new.py": "exec(CODE)\n"}).level is Risk.HIGH


def test_bandit_reports_the_true_line_and_only_added_ones(assess):
    assessment = assess({"app.py": f"{OLD}{UNVERIFIED}\n"})

    assert "app.py:11, Bandit B501" in assessment.approvals[0].request
    assert not assessment.warnings


def test_an_approval_outlives_edits_elsewhere_but_not_a_change_to_the_call(assess):
    first, shifted, changed = (
        assess({"new.py": code}).approvals[0].id for code in ("exec(a)\n", "x = 1\nexec( a )\n", "exec(b)\n")
    )

    assert first == shifted != changed


@pytest.mark.parametrize(
    "files",
    [
        {"new.py": "import hashlib\nkey = hashlib.md5(data)\n"},
        {"new.py": "import yaml\nyaml.load(text)\n"},
        {"tests/test_new.py": "assert eval(repr(value)) == value\n"},
        {"web/app.js": "const value = eval(text);\n"},
        {"web/package.json": "{"},
    ],
)
def test_lesser_risks_warn_without_stopping(assess, files):
    assessment = assess(files)

    assert (assessment.level, assessment.approvals) == (Risk.MEDIUM, ())
    assert [warning.path for warning in assessment.warnings] == list(files)


def test_settings_change_the_level_of_a_call_or_a_bandit_test(assess):
    files = {"new.py": f"import sys\neval(text)\nsys.exit()\n{UNVERIFIED}\n"}

    assessment = assess(files, calls={"eval": "low", "sys.exit": "refused"}, bandit={"b501": "medium"})

    assert ["sys.exit" in refusal.message for refusal in assessment.refusals] == [True]
    assert rules(assessment.warnings) == ["bandit"]


def test_each_new_dependency_off_the_allowlist_is_its_own_approval(assess):
    files = {
        "requirements.txt": "six\nrequests\nTypes_PyYAML\n",
        "web/package.json": '{"dependencies": {"six": "1", "@types/node": "1"}}',
    }

    approvals = assess(files, allowed_dependencies=["types-*", "@types/*"]).approvals

    assert [(approval.kind, approval.request) for approval in approvals] == [
        ("dependency", "Add the Python dependency requests to requirements.txt"),
        ("dependency", "Add the npm dependency six to web/package.json"),
    ]


def test_an_allowed_name_from_another_source_still_asks(assess):
    [approval] = assess(
        {"requirements.txt": "six @ https://example.com/six.zip\n"}, allowed_dependencies=["six"]
    ).approvals

    assert "https://example.com/six.zip" in approval.request


@pytest.mark.parametrize(
    ("files", "settings", "rule"),
    [
        ({".github/workflows/ci.yml": None}, {}, "protected_path"),
        ({".GitHub/Miracle.yml": "a: 1\n"}, {}, "protected_path"),
        ({"app.py": "exec(x)\n"}, {"protected_paths": ["*.py"]}, "protected_path"),
        ({"a": "1", "b": "2", "c": "3"}, {"max_files": 2}, "too_many_files"),
        ({"a": "line\n" * 500}, {"max_patch_mb": 0.001}, "patch_too_large"),
        ({"a": b"\0" * 2000}, {"max_file_mb": 0.001}, "file_too_large"),
        ({"a.py": f"eval({SECRET!r})\n"}, {}, "secret_in_patch"),
        ({"a.bin": b"\0" + SECRET.encode()}, {}, "secret_in_patch"),
        ({SECRET: "x"}, {}, "secret_in_patch"),
    ],
)
def test_forbidden_patches_are_refused(assess, files, settings, rule):
    assessment = assess(files, **settings)

    assert (assessment.level, rules(assessment.refusals), assessment.approvals) == (Risk.REFUSED, [rule], ())
    assert SECRET not in repr(assessment)


def test_a_patch_exactly_at_the_limit_passes(assess):
    assert assess({"a": "1", "b": "2"}, max_files=2).level is Risk.LOW


def test_links_that_leave_the_tree_and_submodule_pointers_are_refused(tmp_path):
    repository = make_repository(tmp_path / "project", {"README.md": "hello\n"})
    (repository / "inside").symlink_to("README.md")
    (repository / "outside").symlink_to("../elsewhere")
    git(repository, "add", "inside", "outside")
    git(repository, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},library")
    git(repository, "commit", "-m", "Add links")

    with open_workspace(repository) as workspace:
        patch = workspace.compare(workspace.commit_tree("HEAD~"), workspace.commit_tree("HEAD"))
        refusals = assess_patch(workspace, patch, GuardrailSettings(), Secrets()).refusals

    assert {(each.rule, each.path) for each in refusals} == {
        ("link_leaves_tree", "outside"),
        ("submodule_changed", "library"),
    }


def test_conflict_markers_are_refused_unless_a_new_file_shows_them(assess):
    conflict = f"{'<' * 7} HEAD\na\n{'=' * 7}\nb\n{'>' * 7} main\n"

    assert rules(assess({".bandit": conflict, "guide.md": conflict}).refusals) == ["conflict_markers"]
