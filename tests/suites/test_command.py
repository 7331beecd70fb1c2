import pytest

from bot.suites.cases import REPORT_LIMIT
from tests.support.ecosystems import ECOSYSTEMS
from tests.support.suites import open_suite, statuses

PYTEST = ECOSYSTEMS["pytest"]


def report(classname="a", name="t"):
    return f'<testsuite><testcase classname="{classname}" name="{name}"/></testsuite>'


@pytest.mark.parametrize("placeholder", ["{report}", "'{report}'", '"{report}"'])
def test_the_report_is_read_from_where_the_command_was_told_to_write(placeholder, suite_of):
    run = suite_of({"r": report()}, command=f"cp r {placeholder}; exit 3").run()
    assert (statuses(run), run.exit_code) == ({"a::t": "passed"}, 3)


@pytest.mark.parametrize(
    "settings",
    [
        {"command": "mkdir -p out/x && cp a out/a.xml && cp b out/x/b.xml", "report": "out/**/*.xml"},
        {"command": "mkdir out && cp a out/a.xml && cp b out/b.xml", "report": "./out/"},
        {"command": "mkdir {report} && cp a {report}/a.xml && cp b {report}/b.xml"},
    ],
)
def test_several_reports_make_one_run(settings, suite_of):
    run = suite_of({"a": report("a"), "b": report("b")}, **settings).run()
    assert set(statuses(run)) == {"a::t", "b::t"}


@pytest.mark.parametrize("pattern", ["out.xml", "app/out.xml"])
def test_a_report_is_found_from_the_test_directory_or_the_root(pattern, suite_of):
    run = suite_of({"app/r": report()}, command="cp r out.xml", report=pattern, directory="app").run()
    assert statuses(run) == {"a::t": "passed"}


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"command": "true"}, "Have it print TAP or write JUnit XML to `{report}`"),
        ({"command": "true {report}"}, "wrote no report"),
        ({"command": "true", "report": "*.xml"}, "wrote no report"),
        ({"command": "touch old.xml", "report": "old.xml"}, "cut short"),
        ({"command": "head -c 40 old.xml > {report}"}, "cut short"),
        ({"command": "cp old.xml a.out; head -c 40 old.xml > b.out", "report": "*.out"}, "cut short"),
        ({"command": 'ln -s "$PWD/old.xml" {report}'}, "wrote no report"),
        ({"command": "mkfifo {report}"}, "wrote no report"),
        ({"command": f"truncate -s {REPORT_LIMIT + 1} {{report}}"}, "larger than the limit"),
        ({"command": "cp old.xml {report}; sleep 60", "timeout": 0.3}, "raise `test.timeout`"),
    ],
)
def test_only_a_whole_report_of_this_run_is_evidence(settings, reason, suite_of):
    run = suite_of({"old.xml": report()}, **settings).run()
    assert reason in run.problem and not run.cases and not run.cannot_start
    assert run.timed_out == ("timeout" in settings)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"command": "nonesuch {report}"}, "nonesuch"),
        ({"command": "./README {report}"}, "README"),
        ({"command": "true", "directory": "nowhere"}, "test.directory"),
    ],
)
def test_a_command_that_cannot_start_says_so(settings, named, suite_of):
    run = suite_of({"README": ""}, **settings).run()
    assert run.cannot_start and named in run.problem


@pytest.mark.parametrize(
    ("classname", "name", "file"),
    [
        ("tests.test_a.TestK", "test_p[a.b]", "tests/test_a.py"),
        ("com.acme.CalcTest$Inner", "adds", "core/src/test/java/com/acme/CalcTest.java"),
        ("test/a.test.js", "adds", "test/a.test.js"),
        ("example.invalid/m/sub", "TestSum/empty", "sub/sum_test.go"),
        ("unknown", "t", None),
    ],
)
def test_a_case_knows_its_file(classname, name, file, suite_of):
    files = dict.fromkeys([file or "other", "sum_test.go"], "func TestSum(t *testing.T) {}")
    run = suite_of(files | {"r": report(classname, name)}, command="cp r {report}").run()
    assert [case.file for case in run.cases.values()] == [file]


@pytest.mark.slow
def test_a_script_around_pytest_runs_whole_and_gets_a_canary(tmp_path):
    files = {"check.sh": 'pytest --junitxml="$1"\n', "tests/test_broken.py": "import nothing\n"}
    with open_suite(PYTEST.create(tmp_path, files), command="sh check.sh {report}") as suite:
        canary = suite.make_canary([PYTEST.test_file])
        run = suite.run(canary.files, files=list(canary.files))

    assert not suite.runner.selects and suite.runner.configures("check.sh")
    assert {case.file: (case.status, case.load_error) for case in run.cases.values()} == {
        "tests/test_broken.py": ("failed", True),
        PYTEST.test_file: ("passed", False),
        next(iter(canary.files)): ("failed", False),
    }


def test_a_plain_call_of_pytest_keeps_its_options_and_can_select(tmp_path):
    checkout = PYTEST.create(tmp_path, PYTEST.new_test | {"tests/test_other.py": "def test_other(): ...\n"})
    with open_suite(checkout, command="pytest -x -k 'not add' --junitxml={report}") as suite:
        assert statuses(suite.run(files=[PYTEST.test_file, *PYTEST.new_test, "gone"])) == {PYTEST.old_id: "passed"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lcov.info", "SF:lib/a.rb\nDA:1,4\nDA:2,0\nend_of_record\n"),
        ("coverage.xml", '<class filename="a.rb"><line hits="4" number="1"/><line number="2" hits="0"/></class>'),
    ],
)
def test_coverage_is_read_only_from_a_file_that_this_run_wrote(name, content, suite_of):
    files = {"lib/a.rb": "", "r": report(), "measured": content, name: content}
    suite = suite_of(files, command=f"cp r {{report}}; cp measured {name}")
    assert suite.run(cover=["lib/a.rb"]).uncovered == {"lib/a.rb": {2}}
    assert suite.run({"measured": None}, cover=["lib/a.rb"]).uncovered is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "command", "old_id"),
    [
        ("node", "node --test --test-reporter=junit --test-reporter-destination={report}", "test::doubles"),
        ("vitest", "vitest run --reporter=junit --outputFile={report}", "test/calc.test.js::doubles"),
    ],
)
def test_a_runners_own_junit_keeps_its_ids_and_shows_the_canary(name, command, old_id, tmp_path):
    with open_suite(ECOSYSTEMS[name].create(tmp_path), command=command) as suite:
        canary = suite.make_canary()
        run = suite.run(canary.files)
    assert statuses(run)[old_id] == "passed"
    assert [(case.status, case.load_error) for case in run.cases.values() if canary.owns(case)] == [("failed", False)]
