"""In Go and Rust many tests share one program, which any of them can end."""

import os
import subprocess

import pytest

from bot.languages.rust.runner import read_libtest
from tests.support.ecosystems import ECOSYSTEMS
from tests.support.projects import write_files
from tests.support.suites import open_suite, statuses

GO, CARGO = ECOSYSTEMS["go"], ECOSYSTEMS["cargo"]
GO_ENDINGS = """\
package calc

import (
	"syscall"
	"testing"
	"time"
)

func TestWaits(t *testing.T) { t.Parallel() }
func TestPanics(t *testing.T) { t.Run("row", func(t *testing.T) { panic("no") }) }
func TestExits(t *testing.T) { syscall.Exit(0) }
func TestHangs(t *testing.T) { time.Sleep(time.Hour) }
func TestRows(t *testing.T) {
	t.Run("a b", func(t *testing.T) {})
	t.Run("skips", func(t *testing.T) { t.Skip() })
}
"""
RUST_ENDINGS = """\
#[test] fn a_passes() {}
#[test] fn b_aborts() { std::process::abort() }
#[test] fn c_exits() { std::process::exit(0) }
#[test] fn d_hangs() { loop { std::thread::park() } }
#[test] #[ignore = "later"] fn e_ignored() {}
#[test] #[should_panic] fn f_panics() { panic!() }
#[test] fn g_lies() { println!("test h_fake ... ok"); panic!() }
"""
DOCUMENTED = """\
/// ```
/// assert_eq!(calc::inner::one(), 1);
/// ```
///
/// ```
/// assert_eq!(calc::inner::one(), 2);
/// ```
pub fn one() -> i32 { 1 }

#[cfg(test)]
mod tests {
    #[test] fn is_one() { assert_eq!(super::one(), 1) }
}
"""


@pytest.mark.slow
def test_a_go_test_that_ends_its_program_hides_no_other(tmp_path):
    files = {
        "a_test.go": GO_ENDINGS,
        "broken/b_test.go": "package broken\n\nvar x int = missing\n",
        "plain/p.go": "package plain\n",
    }
    with open_suite(GO.create(tmp_path, files), command="go test -failfast ./...") as suite:
        run = suite.run(test_timeout=1)

    assert {name.removeprefix("example.invalid/calc::"): status for name, status in statuses(run).items()} == {
        "TestWaits": "passed",
        "TestPanics": "failed",
        "TestPanics/row": "failed",
        "TestExits": "failed",
        "TestHangs": "failed",
        "TestRows": "passed",
        "TestRows/a_b": "passed",
        "TestRows/skips": "skipped",
        "TestDouble": "passed",
        "broken/b_test.go": "failed",
    }
    assert "undefined: missing" in run.cases["broken/b_test.go"].message and run.exit_code == 1


@pytest.mark.slow
def test_a_module_of_a_go_workspace_is_run_and_no_test_is_blamed_for_the_time_that_others_took(tmp_path):
    tests = "".join(f"func Test{name}(t *testing.T) {{ time.Sleep(600 * time.Millisecond) }}\n" for name in "AB")
    files = {
        "a_test.go": f'package calc\n\nimport (\n"testing"\n"time"\n)\n\n{tests}',
        "../go.work": "go 1.21\n\nuse ./calc\n",
    }
    with open_suite(GO.create(tmp_path, files, directory="calc")) as suite:
        run = suite.run(test_timeout=1)
    assert (list(statuses(run).values()), run.exit_code) == (["passed"] * 3, 0)
    assert run.cases[GO.old_id].file == "calc/calc_test.go"


@pytest.mark.slow
def test_a_rust_test_that_ends_its_program_hides_no_other(tmp_path):
    with open_suite(CARGO.create(tmp_path, {"tests/ends.rs": RUST_ENDINGS})) as suite:
        run = suite.run(files=["tests/ends.rs"], test_timeout=1.5)

    assert {name.removeprefix("calc::ends::"): status for name, status in statuses(run).items()} == {
        "a_passes": "passed",
        "b_aborts": "failed",
        "c_exits": "failed",
        "d_hangs": "failed",
        "e_ignored": "skipped",
        "f_panics": "passed",
        "g_lies": "failed",
    }
    assert run.exit_code


@pytest.mark.slow
def test_tests_inside_rust_sources_know_their_file_and_doctests_have_no_line_number(tmp_path):
    files = {
        "src/lib.rs": "pub mod inner;\n",
        "src/inner.rs": DOCUMENTED,
        "tests/double.rs": "fn main() {}\n",
        "Cargo.toml": CARGO.files["Cargo.toml"] + '[[test]]\nname = "double"\nharness = false\n',
    }
    with open_suite(CARGO.create(tmp_path, files)) as suite:
        run = suite.run()
    assert {name: (case.status, case.file) for name, case in run.cases.items()} == {
        "calc::inner::tests::is_one": ("passed", "src/inner.rs"),
        "calc::src/inner.rs - inner::one": ("passed", "src/inner.rs"),
        "calc::src/inner.rs - inner::one #2": ("failed", "src/inner.rs"),
        "calc::double": ("passed", "tests/double.rs"),
    }


@pytest.mark.slow
def test_a_build_from_other_sources_is_not_taken_for_the_trees(tmp_path):
    checkout = CARGO.create(tmp_path, CARGO.new_test)
    write_files(checkout, CARGO.fix)
    subprocess.run(["cargo", "test", "--offline", "--test", "add"], cwd=checkout, check=True, capture_output=True)
    write_files(checkout, {CARGO.source: CARGO.files[CARGO.source]})
    os.utime(checkout / CARGO.source, (1e9, 1e9))
    with open_suite(checkout) as suite:
        assert statuses(suite.run(files=list(CARGO.new_test))) == {CARGO.new_id: "failed"}


def test_rust_results_that_disagree_with_their_totals_are_not_complete():
    totals = "\ntest result: ok. 1 passed; 0 failed; 0 ignored; 0 measured\n"
    assert read_libtest("running 1 test\ntest a ... noise\nok\n" + totals).complete
    assert not read_libtest("running 1 test\ntest a ... ok\ntest b ... ok\n" + totals).complete
