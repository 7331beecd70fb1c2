"""The judge, on every combination of results that the runs can give."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.core.evidence import REVIEW_RULES, Finding
from bot.core.result import Outcome, Result
from bot.proof.evidence import Evidence, ObservedRun, TouchedFiles, aligned
from bot.proof.judge import add_branch_findings, discount_flaky, judge
from bot.suites import Case, Status, SuiteRun

FILE = "tests/test_a.py"
PASS, FAIL, SKIP = Status.PASSED, Status.FAILED, Status.SKIPPED
LISTS = ("fixed", "broken", "missing", "already_failing", "flaky")


def run(statuses, **fields):
    cases = {name: Case(name, status, f"{name} {status}", FILE) for name, status in statuses.items() if status}
    return ObservedRun(
        SuiteRun(cases, **{"exit_code": int(FAIL in statuses.values())} | fields, output="", command="", seconds=1)
    )


CANNOT_LOAD = ObservedRun(SuiteRun({"file": Case("file", FAIL, "ImportError", FILE, load_error=True)}, 2, "", "", 1))
NAMES = st.sampled_from("abcd")
RESULTS = st.dictionaries(NAMES, st.sampled_from([PASS, PASS, PASS, FAIL, SKIP]))


@st.composite
def evidence(draw):
    """The runs differ in a few results, as real ones do, so that every verdict comes up."""
    base = draw(RESULTS)
    after = base | dict.fromkeys(draw(st.sets(NAMES)), PASS)
    changes = st.dictionaries(NAMES, st.sampled_from([PASS, FAIL, SKIP, None]), max_size=1)
    return Evidence(
        base=run(base),
        after=run(after | draw(changes)),
        before=draw(st.sampled_from([run(base | draw(changes)), CANNOT_LOAD])),
        original=run({name: after[name] for name in base} | draw(changes)),
        repeats={("after", name): ("passed", "failed") for name in draw(st.sets(NAMES, max_size=1))},
    )


def status(observed, name):
    return observed.cases[name].status if name in observed.cases else None


@given(evidence())
def test_no_test_is_in_two_lists(evidence):
    proof = judge(evidence).proof

    listed = [name for kind in LISTS for name in getattr(proof, kind)]

    assert sorted(listed) == sorted(proof.comparisons)


@given(evidence())
def test_proven_means_that_a_steady_test_turned_and_nothing_was_lost(evidence):
    judgement = judge(evidence)
    steady = set("abcd") - set(judgement.proof.flaky)
    base, before, after, original = (
        {name: status(observed, name) for name in steady}
        for observed in (evidence.base, evidence.before, evidence.after, evidence.original)
    )
    passing = {name for name in steady if after[name] is PASS}

    turned = any(FAIL in (base[n], before[n]) or (not base[n] and evidence.before is CANNOT_LOAD) for n in passing)
    kept = all(after[n] is PASS or base[n] is after[n] is FAIL for n in steady if base[n] in (PASS, FAIL))
    no_new_failure = all(base[name] is FAIL for name in steady if after[name] is FAIL)
    untampered = all(original[name] is not FAIL for name in passing)

    assert (judgement.verdict == "proven") == (turned and kept and no_new_failure and untampered)


@given(evidence(), st.sampled_from(sorted(REVIEW_RULES)))
def test_a_finding_for_review_rules_out_a_passing_verdict(evidence, rule):
    accused = replace(evidence, findings=(Finding(rule=rule, path=FILE, message="Tampered."),))

    assert judge(accused).verdict == ("failed" if judge(evidence).verdict == "failed" else "needs_review")


@given(evidence(), st.sampled_from(["load_error_only", "unneeded_hunk", "uncovered_lines"]))
def test_a_finding_that_informs_changes_no_verdict(evidence, rule):
    informed = replace(evidence, findings=(Finding(rule=rule, path=FILE, message="Note."),))

    assert judge(informed).verdict == judge(evidence).verdict


@given(evidence())
def test_runs_that_cannot_be_compared_come_first(evidence):
    stale = Finding(rule="stale_environment", path="requirements.txt", message="Stale.")
    no_report = run({}, problem="No report.")

    assert judge(replace(evidence, findings=(stale,))).verdict == "inconclusive"
    assert judge(replace(evidence, base=no_report)).verdict == "inconclusive"
    assert judge(replace(evidence, after=no_report)).verdict == "failed"


@given(evidence())
def test_the_order_of_a_report_does_not_matter(evidence):
    backwards = run({name: case.status for name, case in reversed(evidence.after.cases.items())})

    one, other = judge(evidence), judge(replace(evidence, after=backwards))

    assert [one.verdict, *(getattr(one.proof, kind) for kind in LISTS)] == [
        other.verdict,
        *(getattr(other.proof, kind) for kind in LISTS),
    ]


def test_a_load_error_counts_only_for_new_tests():
    judgement = judge(Evidence(run({"old": PASS}), run({"old": PASS, "new": PASS}), before=CANNOT_LOAD))

    assert judgement.proof.fixed == ("new",)
    assert [finding.rule for finding in judgement.proof.findings] == ["load_error_only"]
    assert judgement.proof.comparisons["new"].before == "cannot load"


def test_a_file_that_loads_at_last_is_fixed_and_not_missing():
    proof = judge(Evidence(CANNOT_LOAD, run({"a": PASS, "b": FAIL}))).proof

    assert (proof.fixed, proof.already_failing, proof.missing, proof.broken) == (("a",), ("b",), (), ())


@pytest.mark.parametrize(
    ("failing", "passing", "verdict"), [(5, 0, "proven"), (6, 23, "proven"), (6, 22, "inconclusive")]
)
def test_more_than_five_and_a_fifth_failing_is_too_little_tested(failing, passing, verdict):
    others = {f"f{n}": FAIL for n in range(failing)} | {f"p{n}": PASS for n in range(passing)}

    assert judge(Evidence(run(others | {"a": FAIL}), run(others | {"a": PASS}))).verdict == verdict


@pytest.mark.parametrize("lost", ["skipped", "absent", "cannot load"])
@pytest.mark.parametrize("tree", ["base", "after"])
def test_a_repeat_with_no_result_excuses_no_failure_and_confirms_no_fix(tree, lost):
    def verdict(base, after):
        runs = Evidence(run({"a": base, "b": PASS}), run({"a": after, "b": PASS}))
        first = runs.observed(tree).cases["a"].status.value
        return judge(replace(runs, repeats={(tree, "a"): (first, first, lost)})).verdict

    assert (verdict(PASS, FAIL), verdict(FAIL, PASS)) == ("failed", "unproven")


@pytest.mark.parametrize("tests", [{}, {"a": SKIP}, {"a": FAIL}])
def test_a_suite_in_which_no_test_passes_is_no_evidence(tests):
    judgement = judge(Evidence(run(tests), run(tests)))

    assert (judgement.verdict, judgement.tests_passed) == ("inconclusive", False)


@pytest.mark.parametrize(("base_exit", "verdict"), [(0, "failed"), (3, "unproven")])
def test_an_exit_code_that_no_test_explains_fails_only_if_it_is_new(base_exit, verdict):
    assert judge(Evidence(run({"a": PASS}, exit_code=base_exit), run({"a": PASS}, exit_code=3))).verdict == verdict


def test_a_threshold_met_by_lowering_it_needs_review():
    passing = run({"a": PASS})
    touched = TouchedFiles(config=frozenset({"setup.cfg"}))

    judgement = judge(Evidence(passing, passing, original=run({"a": PASS}, exit_code=1), touched=touched))

    assert [(f.rule, f.path) for f in judgement.proof.findings] == [("test_config_changed", "setup.cfg")]


@given(st.lists(st.sampled_from([PASS, FAIL]), max_size=6), st.randoms(), st.integers(0, 2))
def test_changing_ids_are_matched_by_function_and_count(statuses, random, dropped):
    base = run({f"t[{n}:00]": status for n, status in enumerate(statuses)})
    rows = random.sample(statuses, len(statuses))[dropped:]
    after = run({f"t[{n}:59]": status for n, status in enumerate(rows)})

    proof = judge(Evidence(aligned(base, after), after)).proof

    assert len(proof.missing) == len(statuses) - len(rows)
    assert dropped or not (proof.fixed or proof.broken)


@pytest.mark.parametrize("cause", [{"cannot_start": True}, {"stale": "`setup` fails."}])
def test_a_new_test_is_not_fixed_if_its_runner_never_started_before(cause):
    before = run({}, problem="No report.", **cause)
    inline = TouchedFiles(inline=frozenset({FILE}))

    assert judge(Evidence(run({}), run({"a": PASS}), before, touched=inline)).verdict == "unproven"


def test_old_tests_that_start_only_with_the_test_side_need_review():
    original = run({}, problem="No report.", cannot_start=True)

    assert judge(Evidence(run({"a": FAIL}), run({"a": PASS}), original=original)).verdict == "needs_review"


def result_of(evidence):
    judgement = judge(evidence)
    return Result(outcome=Outcome.VERIFIED, reason=judgement.reason, verdict=judgement.verdict, proof=judgement.proof)


@pytest.mark.parametrize(("flaky", "verdict"), [("x", "proven"), ("a", "proven"), ("ab", "unproven")])
def test_a_test_known_to_be_flaky_proves_nothing(flaky, verdict):
    proven = result_of(Evidence(run({"a": FAIL, "b": FAIL}), run({"a": PASS, "b": PASS})))

    result = discount_flaky(proven, set(flaky))

    assert (result.verdict, set(result.proof.fixed)) == (verdict, set("ab") - set(flaky))
    assert all(result.proof.comparisons[test].before == "flaky" for test in result.proof.flaky)


def test_only_a_deciding_finding_about_the_branch_calls_for_a_review():
    proven = result_of(Evidence(run({"a": FAIL}), run({"a": PASS})))
    finding = Finding(rule="test_weakened", path=FILE, message="Gone.")

    warned, accused = add_branch_findings(proven, [], [finding]), add_branch_findings(proven, [finding])

    assert (warned.verdict, warned.warnings) == ("proven", (finding,))
    assert (accused.verdict, accused.proof.findings) == ("needs_review", (finding,))


@pytest.mark.parametrize("lost", ["skipped", "absent"])
def test_a_fix_that_the_runner_never_repeats_is_inconclusive(lost):
    repeats = {("after", "a"): ("passed", lost, lost)}

    judgement = judge(Evidence(run({"a": FAIL}), run({"a": PASS}), repeats=repeats))

    assert (judgement.verdict, judgement.proof.fixed) == ("inconclusive", ())


@given(evidence(), st.sampled_from(["stub", "trap", "spoiled"]))
def test_a_discounted_test_proves_nothing_and_excuses_nothing(evidence, why):
    plain = judge(evidence)

    judgement = judge(replace(evidence, discounted=dict.fromkeys(plain.proof.fixed, why)))

    assert judgement.verdict == ("unproven" if plain.verdict == "proven" else plain.verdict)
