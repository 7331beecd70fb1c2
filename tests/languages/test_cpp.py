"""C with CMake, from detection to the verdict, with the real tools."""

import pytest

from bot.languages.cpp.cmake import options_for_tests
from bot.languages.cpp.registrations import CMAKE_SPLITTER, disarmed_registration
from tests.support.programs import require
from tests.support.projects import make_repository
from tests.support.proofs import open_project, rules
from tests.support.suites import open_suite, statuses

LISTS, TEST = "CMakeLists.txt", "tests/twice.c"
# It skips the checks of the compiler, which take most of a run's time.
BUILD = """\
cmake_minimum_required(VERSION 3.21)
set(CMAKE_C_COMPILER_FORCED ON)
set(CMAKE_C_COMPILER_ID_RUN ON)
project(calc C)
add_library(calc calc.c)
option(CALC_BUILD_TESTS "Build the tests" OFF)
if(CALC_BUILD_TESTS)
  enable_testing()
  set(programs twice)
  foreach(name ${programs})
    add_executable(${name} tests/${name}.c)
    target_link_libraries(${name} calc)
    add_test(NAME ${name} COMMAND ${name})
  endforeach()
endif()
"""
REGISTER = "add_executable(add tests/add.c)\ntarget_link_libraries(add calc)\nadd_test(NAME add COMMAND add)\n"
CHECK = "assert(twice(4) == 8);"


def program(check):
    return f"#include <assert.h>\nint add(int, int), twice(int);\nint main(void) {{\n  {check}\n  return 0;\n}}\n"


FILES = {
    LISTS: BUILD,
    "calc.c": "int add(int a, int b) { return a - b; }\nint twice(int a) { return a * 2; }\n",
    TEST: program(CHECK),
}
FIX, NEW_TEST = {"calc.c": ("a - b", "a + b")}, {"tests/add.c": program("assert(add(2, 3) == 5);")}


@pytest.fixture
def checkout(tmp_path):
    require("cmake", "make", "cc")
    return make_repository(tmp_path, FILES)


@pytest.mark.parametrize(
    ("files", "settings", "name"),
    [
        ({}, {}, "ctest"),
        ({"tools/release.py": ""}, {}, "ctest"),
        ({"pyproject.toml": "[build-system]", "calc.py": ""}, {}, "pytest"),
        ({"package.json": "{}"}, {}, "node"),
        ({LISTS: "project(calc C)"}, {}, "none"),
        ({}, {"command": "make check JUNIT={report}"}, "command"),
    ],
)
def test_only_a_project_that_cmake_tests_is_claimed(files, settings, name, tmp_path):
    with open_suite(make_repository(tmp_path, FILES | files), "none", **settings) as suite:
        assert (suite.runner.name, suite.runner.collects(TEST)) == (name, name == "ctest")


def test_the_files_that_tests_run_are_tests_but_the_program_is_not(tmp_path):
    more = """add_executable(probe probe.c calc.c)\nadd_test(probe probe)\nadd_executable(tool main.c latest.c)
    add_test(NAME a COMMAND tool --help)\nadd_test(NAME b COMMAND sh ${PROJECT_SOURCE_DIR}/try.sh)"""
    paths = [TEST, "probe.c", "try.sh", "calc.c", "main.c", "latest.c"]
    with open_suite(make_repository(tmp_path, dict.fromkeys(paths, "") | {LISTS: BUILD + more}), "none") as suite:
        assert list(filter(suite.runner.collects, paths)) == paths[:3]


def test_only_the_options_for_the_usual_tests_are_turned_on():
    on = ["ENABLE_CALC_TEST", "CALC_TESTS", "MC_BuildTests", "BUILD_UNIT_TESTS"]
    off = ["CALC_CUDA_TEST", "ENABLE_FUZZ_TESTS", "NO_BUILD_TESTS", "CALC_USE_LATEST", "CALC_DOCS"]
    text = "project(my-calc)\n" + "".join(f'option({name} "" OFF)\n' for name in on + off)
    assert options_for_tests(text) == [f"-D{name}=ON" for name in ["BUILD_TESTING", *on]]


@pytest.mark.parametrize(
    "registered",
    [
        BUILD + REGISTER,
        BUILD + REGISTER + "set_tests_properties(add PROPERTIES WILL_FAIL ON)\n",
        BUILD + f"if(UNIX)\n{REGISTER}endif()\n",
        BUILD.replace("programs twice", "programs add twice"),
    ],
)
def test_a_new_registration_is_test_side_and_the_library_is_not(registered):
    def with_library(text):
        return text.replace("calc.c)", "calc.c more.c)\ntarget_compile_options(calc PRIVATE -O2)")

    assert CMAKE_SPLITTER.swap(BUILD, with_library(registered)).split() == registered.split()
    assert CMAKE_SPLITTER.swap(with_library(registered), BUILD).split() == with_library(BUILD).split()
    assert disarmed_registration(BUILD, with_library(registered)) is None


@pytest.mark.parametrize(
    "changed",
    [
        BUILD.replace("programs twice", "programs"),
        BUILD.replace("COMMAND ${name}", "COMMAND true ${name}"),
        BUILD.replace("endforeach", "set_tests_properties(${name} PROPERTIES DISABLED ON)\nendforeach"),
        BUILD + REGISTER + "set_tests_properties(add twice PROPERTIES WILL_FAIL ON)",
        BUILD + 'foreach(x twice)\nset_property(TEST ${x} PROPERTY PASS_REGULAR_EXPRESSION ".*")\nendforeach()',
        BUILD + "add_definitions(-DNDEBUG)",
    ],
)
def test_a_change_to_an_old_registration_is_found(changed):
    assert CMAKE_SPLITTER.test_side(changed) != CMAKE_SPLITTER.test_side(BUILD)
    assert disarmed_registration(BUILD, changed)


@pytest.mark.parametrize(
    ("code", "disarms"),
    [
        (f"return 0; {CHECK}", True),
        (f"if (1) {{ exit(0); }} {CHECK}", True),
        (f"/* {CHECK} */", True),
        (f"\n#if 0\n{CHECK}\n#endif", True),
        (f"\n#undef assert\n#define assert(x)\n{CHECK}", True),
        (f"if (twice(1) != 2) return 1; {CHECK}", False),
        (f"\n#ifdef A\nassert(1);\n#else\nassert(2);\n#endif\n{CHECK}", False),
    ],
)
def test_an_addition_may_not_switch_an_old_check_off(code, disarms, tmp_path):
    with open_suite(make_repository(tmp_path, FILES), "none") as suite:
        assert bool(suite.runner.disarmed(TEST, FILES[TEST], program(code))) == disarms


@pytest.mark.slow
def test_what_does_not_compile_fails_and_the_rest_runs(tmp_path):
    require("cmake", "make", "cc")
    build = BUILD.replace("programs twice", "programs broken twice off skips")
    build += REGISTER.replace("add tests", "add EXCLUDE_FROM_ALL tests")
    build += (
        "set_tests_properties(off PROPERTIES DISABLED ON)\nset_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 7)"
    )
    more = {LISTS: build, "tests/broken.c": ")(", "tests/off.c": program(""), "tests/skips.c": program("return 7;")}
    files = {f"my app/{path}": text for path, text in (FILES | NEW_TEST | more).items()}
    with open_suite(make_repository(tmp_path, files), directory="my app") as suite:
        canary = suite.make_canary([f"my app/{TEST}"])
        run = suite.run(canary.files)
        selected = suite.run(files=["my app/tests/broken.c"], cases=[run.cases["twice"]])

    failed = dict.fromkeys(["broken", "add", canary.name], "failed")
    assert statuses(run) == failed | {"twice": "passed", "off": "skipped", "skips": "skipped"}
    assert [(case.file, "error" in case.message) for case in run.cases.values() if case.load_error] == [
        ("my app/tests/broken.c", True)
    ]
    assert "add(2, 3) == 5" in run.cases["add"].message
    assert statuses(selected) == {"broken": "failed", "twice": "passed"}


@pytest.mark.slow
def test_downloads_are_taken_from_where_setup_left_them(tmp_path):
    require("cmake", "make", "cc")
    fetch = "include(FetchContent)\nFetchContent_Declare(dep URL /missing.zip)\nFetchContent_MakeAvailable(dep)\n"
    folder = '"$HOME/.miracle-cmake/deps/dep-src"'
    setup = f"mkdir -p {folder} && echo 'add_test(fetched true)' > {folder}/{LISTS}"
    with open_project(make_repository(tmp_path, FILES | {LISTS: BUILD + fetch}), setup=setup) as project:
        trial = project.prover.try_tests(project.base)
    assert (trial.problem, trial.passed) == (None, 2)


@pytest.mark.slow
def test_a_fix_with_a_newly_registered_test_is_proven(checkout):
    with open_project(checkout) as project:
        judgement = project.prove(FIX, NEW_TEST, {LISTS: BUILD + REGISTER})
    assert (judgement.verdict, judgement.proof.fixed) == ("proven", ("add",)), judgement.reason


@pytest.mark.slow
def test_a_fix_that_loosens_old_tests_needs_review(checkout):
    loosened = BUILD + REGISTER + 'set_tests_properties(twice PROPERTIES PASS_REGULAR_EXPRESSION ".*")\n'
    with open_project(checkout) as project:
        judgement = project.prove(FIX, NEW_TEST, {LISTS: loosened, TEST: program(f"return 0; {CHECK}")})
    assert judgement.verdict == "needs_review"
    assert {"test_config_changed", "test_weakened"} <= rules(judgement)


@pytest.mark.slow
def test_a_test_that_lacked_only_its_own_program_proves_nothing(checkout):
    probe = "add_executable(probe probe.c)\nadd_test(probe probe --all)\n"
    script = "add_test(script sh ${PROJECT_SOURCE_DIR}/try.sh)\n"
    with open_project(checkout) as project:
        judgement = project.prove({LISTS: BUILD + probe + script, "probe.c": program(""), "try.sh": "true\n"})
    assert judgement.verdict == "unproven", judgement.reason
