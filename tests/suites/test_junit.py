import codecs
from xml.sax.saxutils import escape, quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.suites import Case, Status
from bot.suites.cases import MESSAGE_LIMIT, REPORT_LIMIT, NoEvidence, numbered
from bot.suites.junit import merge_attempts, read_report

BODIES = {
    "passed": "",
    "failed": '<failure message="no">trace</failure>',
    "errored": "<error/>",
    "skipped": "<skipped/>",
}
names = st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1, max_size=12)
rows = st.lists(st.tuples(names, st.sampled_from(list(BODIES)), st.integers(0, 3)), max_size=12)


def case(name, outcome="passed", classname="c", body=None):
    body = BODIES[outcome] if body is None else body
    return f"<testcase classname={quoteattr(classname)} name={quoteattr(name)}>{body}</testcase>"


def suite(*cases, name="s"):
    return f'<testsuite name="{name}" tests="999">{"".join(cases)}</testsuite>'


def nested(rows):
    cases = ("<testsuite>" * depth + case(name, outcome) + "</testsuite>" * depth for name, outcome, depth in rows)
    return f"<testsuites>{''.join(cases)}</testsuites>".encode()


def merged(report):
    return numbered(merge_attempts(read_report(report.encode())))


@given(rows)
def test_every_case_is_read_in_order_at_any_depth(rows):
    assert [(entry.name, entry.outcome) for entry in read_report(nested(rows))] == [row[:2] for row in rows]


@given(rows, st.data())
def test_a_report_cut_anywhere_is_no_evidence(rows, data):
    report = nested(rows)
    with pytest.raises(NoEvidence, match="cut short"):
        read_report(report[: data.draw(st.integers(0, len(report) - 1))])


@given(rows, st.integers(0), st.binary(min_size=1, max_size=6))
def test_a_damaged_report_is_read_or_refused_and_never_crashes(rows, position, noise):
    report = b'<?xml version="1.0" encoding="utf-8"?>' + nested(rows)
    position %= len(report)
    try:
        entries = read_report(report[:position] + noise + report[position:])
    except NoEvidence as problem:
        assert "report" in str(problem)
    else:
        assert len(entries) <= len(rows)


@given(st.text(), st.integers(0, 31) | st.sampled_from([0xD800, 0xDCFF, 0xFFFF]))
def test_whatever_a_test_prints_its_failure_is_read(text, control):
    body = f"<failure>{escape(text)}{chr(control)}&#{control};&#x{control:X};</failure>"
    assert [entry.outcome for entry in read_report(suite(case("t", body=body)).encode(errors="replace"))] == ["failed"]


@given(st.lists(st.sampled_from(["a", "a #2", "a #3", "a #2 #2", "b"])))
def test_numbering_loses_no_test(ids):
    cases = numbered(Case(name, Status.PASSED, str(index)) for index, name in enumerate(ids))
    assert [case.message for case in cases.values()] == [str(index) for index in range(len(ids))]
    assert all(name == case.id for name, case in cases.items())


@given(st.lists(st.sampled_from(list(BODIES)), min_size=1, max_size=5))
def test_attempts_at_one_test_merge_to_the_worst(outcomes):
    [result] = merged(suite(*(case("t", outcome) for outcome in outcomes), name="pytest")).values()
    if {"failed", "errored"} & set(outcomes):
        assert result.status == Status.FAILED
    assert (result.status == Status.PASSED) == (outcomes == ["passed"])


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("utf-8", "größe"), ("utf-16", "размер"), ("iso-8859-1", "größe"), ("windows-1252", "€"), ("shift_jis", "大きさ")],
)
def test_the_declared_encoding_is_used(encoding, name):
    report = f'<?xml version="1.0" encoding="{encoding}"?>\r\n{suite(case(name))}'.encode(encoding)
    assert [entry.name for entry in read_report(report)] == [name]


@pytest.mark.parametrize("start", [codecs.BOM_UTF8, b"\r\n\r\n"])
def test_a_byte_order_mark_empty_lines_and_stray_bytes_do_no_harm(start):
    report = b'<?xml version="1.0"?><testsuite><testcase name="t"><failure>\xff</failure></testcase></testsuite>'
    assert [(entry.id, entry.message) for entry in read_report(start + report)] == [("t", "\ufffd")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_entities_are_refused_before_they_expand(encoding):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    report = f'<!-- > --><!DOCTYPE t [<!ENTITY e0 "ha">{entities}]><testsuite name="&e12;"/>'
    with pytest.raises(NoEvidence, match="DOCTYPE"):
        read_report(report.encode(encoding))


def test_a_doctype_that_a_test_printed_is_only_text():
    assert merged(suite(case("t", body="<failure><![CDATA[<!DOCTYPE html>]]></failure>")))["c::t"].message


@pytest.mark.parametrize(
    ("report", "reason"),
    [
        (b"<html/>", "not JUnit"),
        (b'<?xml version="1.0" encoding="nonsense"?><testsuite/>', "not XML"),
        (b"<testsuite><testcase/></testsuite>", "no name"),
    ],
)
def test_other_files_are_no_evidence(report, reason):
    with pytest.raises(NoEvidence, match=reason):
        merge_attempts(read_report(report))


def test_a_report_over_the_limit_is_refused():
    with pytest.raises(NoEvidence, match="64 MB"):
        read_report(bytes(REPORT_LIMIT + 1))


def test_a_long_message_keeps_its_start_and_end():
    message = merged(suite(case("t", body=f"<failure>start{'x' * 10**6}end</failure>")))["c::t"].message
    assert message.startswith("start") and message.endswith("end") and len(message) < MESSAGE_LIMIT + 10


@pytest.mark.parametrize(
    ("element", "outcome"),
    [
        ('<testcase name="t" status="notrun"/>', "skipped"),
        ('<testcase name="t"><skipped/><failure/></testcase>', "failed"),
        ('<testcase name="t"><error/><failure/><rerunFailure/></testcase>', "failed"),
        ('<testcase name="t"><flakyFailure/></testcase>', "passed"),
    ],
)
def test_each_tools_way_to_mark_a_result_is_understood(element, outcome):
    assert [entry.outcome for entry in read_report(suite(element).encode())] == [outcome]


@pytest.mark.parametrize(
    "report",
    [
        suite(case("t", body="<flakyFailure/>")),
        suite(case("t", "failed"), case("t"), name="c"),
        suite(case("t"), case("t"), name="pytest"),
    ],
)
def test_a_pass_on_a_rerun_is_not_a_pass(report):
    assert [(case.status, case.unsteady) for case in merged(report).values()] == [(Status.FAILED, True)]


def test_different_tests_with_one_id_are_numbered():
    cases = merged(suite(case("adds", "failed", "a.test.js"), case("adds", "passed", "a.test.js"), name="a.test.js"))
    assert {name: case.status for name, case in cases.items()} == {
        "a.test.js::adds": "failed",
        "a.test.js::adds #2": "passed",
    }


@pytest.mark.parametrize(
    "element",
    [
        case("tests.test_a", classname="", body='<error message="collection failure"/>'),
        case("[build failed]", "errored"),
        case("a.spec.ts", "errored", "Test suite failed to run"),
        case("test/a.test.mjs", "failed", "test"),
    ],
)
def test_a_file_that_cannot_load_is_told_from_a_failing_test(element):
    assert [case.load_error for case in merged(suite(element, case("t", "errored"))).values()] == [True, False]
