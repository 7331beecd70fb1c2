import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.locate import checkout_files, rank_files
from bot.locate.files import definitions
from tests.support.projects import make_repository, write_files

CART = b"""from shop.tax import levy

def total(items):
    prices = [item.price * item.count for item in items if item.count]
    return sum(prices) + levy(sum(prices))
"""
SHOP = {
    "shop/cart.py": CART,
    "shop/tax.py": b"def levy(amount):\n    raise ValueError('rate table has no such region')\n",
    "shop/mail/utils.py": b"def fold(text):\n    return text\n",
    "shop/pay/utils.py": b"def cents(value):\n    return value\n",
    "shop/discounts.py": b"def apply_coupon(code):\n    return EXPIRED_COUPONS[code]\n",
    "tests/test_discounts.py": b"def test_expired_coupon_is_applied():\n    apply_coupon('expired coupon')\n",
    "docs/discounts.md": b"An expired coupon is not applied by apply_coupon.\n",
    "vendor/shop/discounts.py": b"def apply_coupon(code):\n    return EXPIRED_COUPONS[code]\n",
}
TRACEBACK = """It crashes
Traceback (most recent call last):
  File "/srv/venv/site-packages/shop/cart.py", line 5, in total
  File "/srv/venv/site-packages/shop/tax.py", line 2, in levy
"""


@pytest.mark.parametrize(
    ("issue", "path"),
    [
        (TRACEBACK, "shop/tax.py"),
        (TRACEBACK.replace("/", "\\"), "shop/tax.py"),
        ("Wrong result\nSee https://example.com/shop/blob/main/shop/pay/utils.py#L2", "shop/pay/utils.py"),
        ("Wrong result\nIt comes from shop.mail.utils somehow.", "shop/mail/utils.py"),
        ("Wrong result\n`levy()` is off by one.", "shop/tax.py"),
        ("Crash\nValueError: rate table has no such region", "shop/tax.py"),
        ("Expired coupons are still applied", "shop/discounts.py"),
    ],
)
def test_each_kind_of_hint_leads_to_the_source_file(issue, path):
    assert rank_files(issue, SHOP)[0].path == path


@pytest.mark.parametrize(
    ("issue", "path"), [(TRACEBACK, "shop/tax.py"), ("Expired coupons apply", "shop/discounts.py")]
)
def test_the_first_pass_over_a_very_large_repository_keeps_the_right_file(issue, path):
    crowd = {f"zone/part{number}.py": b"def apply(line): ..." for number in range(6000)}

    ranked = rank_files(issue, crowd | SHOP)

    assert ranked[0].path == path
    assert len(ranked) <= 1500


def test_frames_outside_the_project_do_not_weaken_the_trace():
    frames = "".join(f'  File "/usr/lib/json/part{number}.py", line 9\n' for number in range(9))

    assert rank_files(TRACEBACK + frames, SHOP)[:2] == rank_files(TRACEBACK, SHOP)[:2]


def test_a_named_function_leads_on_to_the_file_that_it_calls():
    assert [each.path for each in rank_files("`total()` is off", SHOP)] == ["shop/cart.py", "shop/tax.py"]


def test_a_definition_beats_a_use_of_the_same_words():
    files = {"a.go": b"func run() {\n\tparsePort()\n}\n", "b.go": b"func parsePort() {\n\trun()\n}\n"}

    assert rank_files("Ports parse badly", files)[0].path == "b.go"


def test_an_error_code_leads_to_the_file_that_holds_it():
    files = {"a.py": b"report('E107')\n", "b.py": b"report('E108')\n"}

    assert [each.path for each in rank_files("E108 is missed", files)] == ["b.py"]


def test_a_document_wins_when_the_issue_is_about_it():
    assert rank_files("Typo in docs/discounts.md", SHOP)[0].path == "docs/discounts.md"


def test_an_issue_saved_on_windows_ranks_the_same():
    assert rank_files("\ufeff\r\n" + TRACEBACK.replace("\n", "\r\n"), SHOP) == rank_files(TRACEBACK, SHOP)


def test_files_with_nothing_in_common_are_left_out():
    assert rank_files("zebra", SHOP) == rank_files("", SHOP) == rank_files("coupon", {}) == []


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("a.py", "class A:\n    async def parsePort(self):"),
        ("a.js", "export default async function parsePort(text) {"),
        ("a.js", "exports.parsePort = function (text) {"),
        ("a.ts", "export const parsePort = (text: string) => {"),
        ("a.ts", "  private parsePort(text: string): number {"),
        ("a.go", "func (s *Server) parsePort(text string) int {"),
        ("a.rs", "pub(crate) fn parsePort(text: &str) -> u16 {"),
        ("A.java", "  public static List<Integer> parsePort(String text) throws Oops {"),
        ("a.c", "static int *parsePort(char *text)\n{"),
        ("a.rb", "  def self.parsePort(text)"),
    ],
)
def test_a_definition_is_told_from_a_use_in_any_language(path, code):
    uses = b"\n  if (parsePort(x)) {\n  return parsePort(x);\n  y = parsePort(x)\n  while (x) {\n"

    assert definitions(path, code.encode())[-1][0] == "parsePort"
    assert definitions(path, uses) == []


@given(st.text() | st.just(TRACEBACK), st.permutations(sorted(SHOP)), st.binary())
def test_the_ranking_is_sorted_and_independent_of_the_order_of_files(issue, paths, noise):
    ranked = rank_files(issue, {path: SHOP[path] for path in paths} | {"odd\udcff.c": noise})

    assert ranked == rank_files(issue, {"odd\udcff.c": noise} | SHOP)
    assert [each.score for each in ranked] == sorted((each.score for each in ranked), reverse=True)


def test_a_checkout_gives_its_tracked_text_as_it_stands_and_follows_no_link(tmp_path):
    files = {
        "a.py": "old",
        "gone.py": "x",
        "blob": b"\0\1",
        "yarn.lock": "x",
        "LICENSE": "x",
        "huge.txt": "x" * 1_000_001,
    }
    write_files(tmp_path, {"outside/secret.py": "private"})
    (tmp_path / "project").mkdir()
    (tmp_path / "project/link.py").symlink_to(tmp_path / "outside/secret.py")
    checkout = make_repository(tmp_path / "project", files)
    write_files(checkout, {"a.py": "new", "gone.py": None, "untracked.py": "x"})

    assert checkout_files(checkout) == {"a.py": b"new"}
