"""A base without tests makes every test new. That must not make every patch proven."""

import pytest

from bot.proof.revision import outline_file
from bot.proof.roles import Role, is_empty
from bot.proof.static_checks import is_placeholder
from tests.support.programs import require
from tests.support.projects import FIXED, NEW_TEST, make_repository
from tests.support.proofs import open_project, rules

pytestmark = pytest.mark.usefixtures("fewer_runs")

README = {"README.md": "Soon\n"}
NODE = {
    "package.json": '{"imports": {"#calc": "./calc.js"}, "scripts": {"test": "node --test"}}',
    "calc.test.js": 'const test = require("node:test");\n'
    'test("adds", () => require("node:assert").equal(require("#calc").add(2, 3), 5));\n',
}
ADDS = {"calc.js": "exports.add = (a, b) => a + b;\n"}


def prove(tmp_path, files, *changes, **settings):
    with open_project(make_repository(tmp_path / "project", files), **settings) as project:
        return project.prove(*changes)


@pytest.mark.parametrize(
    "path", ["README", "docs/plan.md", "LICENSE-MIT", "LICENSE.txt", ".github/ci.yml", "a/.gitkeep"]
)
def test_paperwork_leaves_a_repository_empty(path):
    assert is_empty([path])


@pytest.mark.parametrize(
    "path", ["main.c", "license.py", "requirements.txt", "CMakeLists.txt", "go.mod", "Makefile", ".github/label.py"]
)
def test_code_or_a_manifest_does_not(path):
    assert not is_empty(["README.md", path])


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("a.py", "import calc\ndef test_a(): pass", True),
        ("a.py", "def test_a(self):\n    self.assertEqual(1 + 1, 2, 'soon')", True),
        ("a.js", "it('a', () => { expect(true).toBe(true); });", True),
        ("a.js", "it('a', () => { assert.equal(toRoman(4), 'IV'); });", False),
        ("a.py", "def test_a(): main()", False),
        ("a.py", "def test_a(self):\n    if add(1, 2) != 3:\n        self.fail()", False),
        ("a.py", "def test_a(self): self.assertAdds(1, 2, 3)", False),
        ("a.js", "it('a', () => { assert.equal(`${add(1, 2)}`, '3'); });", False),
        ("a.go", "func TestA(t *testing.T) {\nif Add(1, 2) == 3 {\nreturn\n}\nt.Fail()\n}", False),
        ("a.go", "func TestA(t *testing.T) {\nif 1 + 1 != 2 {\nt.Fail()\n}\n}", True),
        ("a.go", "func ExampleAdd() {\nfmt.Println(Add(1, 2))\n// Output: 3\n}", False),
    ],
)
def test_a_placeholder_names_no_code(path, text, expected):
    [test] = [unit for unit in outline_file(path, Role.TEST, text, ()).values() if unit.is_test]

    assert is_placeholder(path, test) is expected


@pytest.mark.slow
def test_a_manifest_is_no_fix_for_code_that_was_right(tmp_path):
    require("node")

    assert prove(tmp_path, ADDS, NODE).verdict == "unproven"


@pytest.mark.slow
def test_a_fix_is_proven_by_the_first_tests_and_manifest(tmp_path):
    require("node")

    judgement = prove(tmp_path, {"calc.js": "exports.add = (a, b) => a - b;\n"}, NODE, ADDS)

    assert (judgement.verdict, rules(judgement)) == ("proven", set())


@pytest.mark.parametrize(
    "base", [{"calc.c": "int add;\n", "tests/check.c": "int main;\n"}, {"core/src/lib.rs": "#[test]\nfn a() {}\n"}]
)
def test_a_new_runner_cannot_stand_in_for_tests_that_miracle_cannot_run(tmp_path, base):
    judgement = prove(tmp_path, base, NODE, ADDS)

    assert judgement.verdict == "inconclusive" and "No test runner was recognised" in judgement.reason


@pytest.mark.slow
def test_a_first_manifest_that_names_a_library_needs_setup(tmp_path):
    manifest = {"pyproject.toml": '[project]\nname = "calc"\ndependencies = ["six"]\n'}

    judgement = prove(tmp_path, README, manifest, {"calc.py": FIXED, "test_add.py": NEW_TEST})

    assert (judgement.verdict, rules(judgement) - {"load_error_only"}) == ("inconclusive", {"stale_environment"})


@pytest.mark.slow
@pytest.mark.parametrize("needed", ["package.json", "calc.js"])
def test_settings_for_the_project_to_come_need_not_work_in_the_empty_repository(tmp_path, needed):
    require("node")
    settings = {"setup": f"test -f {needed}", "test": {"command": "npm test"}}

    assert prove(tmp_path, README, NODE, ADDS, **settings).verdict == "proven"


@pytest.mark.slow
def test_a_setup_that_fails_before_proves_nothing_about_code_that_was_there(tmp_path):
    require("node")
    changes = NODE | {"more.js": "", "package.json": NODE["package.json"][:-1] + ', "workspaces": ["a"]}'}

    assert prove(tmp_path, ADDS, changes, setup="test ! -f package.json -o -f more.js").verdict == "unproven"


@pytest.mark.slow
def test_a_new_project_may_lie_in_a_folder_of_its_own(tmp_path):
    require("node")

    assert prove(tmp_path, README, {f"calc/{path}": text for path, text in (NODE | ADDS).items()}).verdict == "proven"


def test_the_script_that_the_command_names_may_come_with_the_program(tmp_path):
    check = """test -f done || f='<failure/>'; echo "<testsuite><testcase name='a'>$f</testcase></testsuite>" > $1"""
    repository = make_repository(tmp_path / "project", README)

    with open_project(repository, test={"command": "bash check.sh {report}"}) as project:
        trial = project.prover.reproduce(project.base, project.tree({"check.sh": check}))
        judgement = project.prove({"check.sh": check, "done": ""})

    assert (list(trial.new_failures), judgement.verdict, rules(judgement)) == (["a"], "proven", set())


def test_a_command_that_never_reports_is_inconclusive_in_an_empty_repository_too(tmp_path):
    assert prove(tmp_path, README, ADDS, test={"command": "true {report}"}).verdict == "inconclusive"
