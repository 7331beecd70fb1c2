import pytest

from bot.memory.lessons import failure_cue
from bot.memory.ranking import rank
from tests.support.lessons import lesson

TEST = "com.acme.shop.VatTest::standardRate"
CUE = failure_cue(TEST, "java.lang.ArithmeticException: Non-terminating decimal expansion")
VAT = lesson("BigDecimal.divide had no rounding mode. Give VAT a scale of two.", cue=CUE)
REPORT = """
I run the nightly export on a small server, and since Tuesday its archive arrives without the header row. The log
shows no warning. Our accountant opens it in a spreadsheet, picks the columns by their captions and mails a summary to
every branch, so this blocks the monthly closing. I tried safe mode, a smaller scale of thumbnails, another browser,
two older releases and a fresh profile. Prices keep their decimal point and their rounding, and the totals look right.
"""


def fitting(query, lessons):
    return rank(query, lessons, {}, 0.6)


@pytest.fixture(scope="module", params=[1, 5, 50, 10_000])
def store(request):
    """Among many lessons, rarity is judged from a sample."""
    others = [lesson(f"The {thing} was stale", cue=f"FAILED {thing}") for thing in ("cache", "index", "token")]
    return [VAT, *(others * request.param)][: request.param]


@pytest.mark.parametrize(
    "query",
    [
        CUE,
        failure_cue("com.acme.shop.TipTest::splitsInThree", "ArithmeticException: no exact decimal expansion"),
        f"VAT crashes: BigDecimal needs a rounding mode\n{REPORT}",
    ],
    ids=["the same failure", "a like failure", "an issue"],
)
def test_a_lesson_is_recalled_for_its_own_subject_in_a_store_of_any_size(store, query):
    assert fitting(query, store) == [VAT]


@pytest.mark.parametrize(
    "query",
    [
        failure_cue("com.acme.shop.LoginTest::locksOut", "Still open"),
        failure_cue("", "java.lang.StackOverflowError"),
        f"The export lacks its header\n{REPORT}",
        "",
    ],
    ids=["the same folders", "the same package", "words in passing", "nothing"],
)
def test_a_lesson_is_not_recalled_for_another_subject_in_a_store_of_any_size(store, query):
    assert fitting(query, store) == []


def test_the_class_of_an_error_alone_recalls_nothing():
    assert (
        fitting("SyntaxError: stray brace", [lesson("Use require", cue="SyntaxError: import outside a module")]) == []
    )


def test_each_of_several_failures_recalls_its_lesson():
    others = [failure_cue("test_login", "the account stays locked"), failure_cue("test_feed", "entries are unsorted")]
    assert fitting("\n".join([*others, failure_cue("test_tip", "endless decimal expansion in divide")]), [VAT]) == [VAT]
