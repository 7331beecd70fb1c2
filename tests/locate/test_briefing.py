import re

from hypothesis import given
from hypothesis import strategies as st

from bot.locate import brief

ISSUE = "Refunds are counted twice\n\n`Ledger.refund` takes the amount off the balance two times."
REFUND = "    def refund(self, amount):\n        self.balance -= min(amount, MOST) * 2\n        return self.balance"
FILLER = "".join(f"def other_{n}(value):\n    return [value] * {n}\n\n\n" for n in range(300))
NEAREST_TEST = "def test_refund_lowers_the_balance():\n    assert Ledger().refund(0) == 0"
PROJECT = {
    "shop/ledger.py": f"import decimal\n\n\n{FILLER}MOST = 500\n\n\n{FILLER}class Ledger:\n{REFUND}\n",
    "shop/mail.py": FILLER,
    "tests/test_ledger.py": f"from shop.ledger import Ledger\n\n\n{FILLER}{NEAREST_TEST}\n\n\n{FILLER}",
    "tests/test_mail.py": "def test_nothing_is_sent():\n    assert not outbox\n",
}


def briefed(files=PROJECT, issue=ISSUE, budget=1500):
    return brief(issue, {path: text.encode() for path, text in files.items()}, budget)


def assert_excerpts_are_exact(text, files):
    headings, path = list(re.finditer(r"^--- (\S+ )?lines (\d+)-(\d+).*\n", text, re.MULTILINE)), ""
    for heading in headings:
        path = (heading[1] or path).strip()
        lines = files[path].splitlines()[int(heading[2]) - 1 : int(heading[3])]
        assert text[heading.end() :].startswith("\n".join(lines))
    return len(headings)


def test_it_shows_the_likeliest_function_with_its_class_imports_and_constants():
    text = briefed()

    assert all(part in text for part in (f"class Ledger:\n{REFUND}", "import decimal", "MOST = 500"))
    assert assert_excerpts_are_exact(text, PROJECT) >= 4


def test_it_shows_the_matching_test_file_with_its_imports_and_nearest_test():
    tests = briefed().partition("## Tests")[2]

    assert all(part in tests for part in ("from shop.ledger import Ledger", NEAREST_TEST))
    assert "other_" not in tests


def test_a_function_that_the_issue_names_is_shown_though_it_is_unlikely_to_change():
    send = "def _send_notice(address):\n" + "    outbox.append(address)\n" * 60

    text = briefed(PROJECT | {"shop/mail.py": FILLER + send}, f"{ISSUE} It is called from `_send_notice` each day.")

    assert send.strip() in text


def test_a_constant_comes_whole_with_those_it_is_built_from():
    constants = "_DIGITS = '0-9'\n\n\n" + FILLER + "_pattern = re.compile(\n    f'[{_DIGITS}]+',\n)\n"

    text = briefed({"shop/ledger.py": f"{constants}{FILLER}def refund(amount):\n    return _pattern.match(amount)\n"})

    assert all(part in text for part in ("_DIGITS = '0-9'", "_pattern = re.compile(\n    f'[{_DIGITS}]+',\n)"))


def test_of_many_imports_it_shows_those_that_the_code_uses_and_each_whole():
    used = "from shop.limits import (\n    LEAST,\n    MOST,\n)"
    others = "".join(f"from shop.part{n} import thing{n}\n" for n in range(40))

    text = briefed({"shop/ledger.py": f"{used}\n{others}{FILLER}class Ledger:\n{REFUND}\n"})

    assert used in text
    assert "thing" not in text


def test_re_exports_changelogs_and_weak_matches_are_left_out():
    files = {
        "shop/__init__.py": "from shop.ledger import Ledger, refund\n\n__all__ = ['Ledger', 'refund', 'balance']\n",
        "shop/mail.py": FILLER + "def send(letter):\n" + "    prepare(letter)\n" * 30 + "    post()  # Not twice.\n",
        "CHANGES.md": ISSUE,
    }

    text = briefed(PROJECT | files)

    assert not any(part in text for part in ("--- shop/__init__.py", "prepare(letter)", "CHANGES.md"))


def test_it_shows_less_when_many_functions_are_as_likely():
    def functions(count):
        body = "    amount = adjust(amount, balance, rounding=HALF_EVEN)\n" * 20
        return {"shop/ledger.py": FILLER + "".join(f"def refund_{n}(amount):\n{body}\n\n" for n in range(count))}

    sure, unsure = briefed(functions(2)), briefed(functions(40))

    assert sure.count("def refund_") == 2
    assert "def refund_" not in unsure
    assert "refund_0:1201-1221" in unsure


def test_files_saved_on_windows_give_the_same_brief():
    assert briefed({path: "\ufeff" + text.replace("\n", "\r\n") for path, text in PROJECT.items()}) == briefed()


def test_a_function_that_is_too_long_is_not_cut_but_named_with_its_lines():
    body = "".join(f"        step_{n} = work({n})\n" for n in range(2000))

    text = briefed({"shop/ledger.py": f"class Ledger:\n    def refund(self):\n{body}"})

    assert "shop/ledger.py: Ledger(refund:2-2002)" in text
    assert "step_" not in text


def test_a_frame_leads_to_the_function_that_it_names_or_else_to_its_line():
    def shown(frame):
        return re.findall(
            r"def (\w+)", briefed({"shop/mail.py": FILLER}, f'Crash\n  File "/srv/shop/mail.py", {frame}', 150)
        )

    assert "other_200" in shown("line 41, in other_200")
    assert "other_10" in shown("line 41, in <lambda>")


def test_an_operator_in_the_example_leads_to_its_method():
    method = "    def __delitem__(self, key):\n        self.data.pop(key)"
    others = "".join(f"    def get_{n}(self):\n        return self.data[{n}]\n\n" for n in range(200))

    assert method in briefed({"bag.py": f"class Bag:\n{others}{method}\n"}, 'Bag keeps a key\n\ndel bag["a"]', 500)


def test_other_languages_get_whole_functions_and_tests():
    function = "/** Takes it off. */\nexport function refund(amount) {\n"
    function += "  const twice = (x) => x * 2;\n  return twice(amount);\n}"
    test = "  it('lowers the balance on a refund', () => {\n    expect(refund(1)).toBe(1);\n  });"
    others = "".join(f"function other{n}(value) {{\n  return value;\n}}\n\n" for n in range(300))
    cases = "".join(f"  it('case {n}', () => {{\n    check({n});\n  }});\n" for n in range(300))
    files = {
        "src/ledger.js": f"{others}{function}\n\n{others}",
        "src/ledger.test.js": f"const all = require('./ledger');\ndescribe('', () => {{\n{cases}{test}\n{cases}}});\n",
    }

    text = briefed(files)

    assert all(part in text for part in (function, test, "require('./ledger')"))
    assert assert_excerpts_are_exact(text, files)


def test_it_passes_on_instructions_once_and_nearest_first():
    files = {
        "AGENTS.md": "Use tabs.",
        "CLAUDE.md": "Use tabs.",
        "shop/agents.md": "Money is decimal.",
        "web/AGENTS.md": "No frameworks.",
    }

    assert briefed(PROJECT | files).partition("instructions\n")[2].splitlines() == [
        "--- shop/agents.md",
        "Money is decimal.",
        "--- AGENTS.md",
        "Use tabs.",
    ]


def test_it_tells_of_property_tests_only_where_the_project_has_them():
    assert "uses hypothesis" in briefed(PROJECT | {"tests/test_laws.py": "from hypothesis import given\n"})
    assert "hypothesis" not in briefed()


def test_a_small_file_is_shown_whole_and_a_method_of_a_large_one_comes_with_its_helpers():
    helpers = "    def __init__(self):\n        self.x = 7\n\n    def _note(self):\n        return 8\n\n"
    small = f"def unrelated():\n    return 9\n\n\nclass Ledger:\n{helpers}{REFUND} + self._note()\n"

    assert small.strip() in briefed(PROJECT | {"shop/ledger.py": small})
    of_large = briefed(PROJECT | {"shop/ledger.py": FILLER + small})
    assert "self.x = 7" in of_large and "return 8" in of_large and "return 9" not in of_large


def test_with_no_match_it_gives_the_layout():
    assert "shop/, tests/" in briefed(issue="zebra")
    assert briefed({}) == ""


SMALL = {path: text.replace(FILLER, FILLER[:400].rpartition("def")[0]) for path, text in PROJECT.items()}


@given(st.integers(0, 1500), st.text("abc =(){}:\n#", max_size=80))
def test_it_keeps_any_budget_and_never_cuts_an_excerpt_short(budget, noise):
    files = SMALL | {"refund.py": noise, "refund.go": noise, "AGENTS.md": "A rule.\n" * 900, "NEWS": "A change.\n" * 90}

    text = briefed(files, budget=budget)

    assert len(text) <= 4 * budget
    assert_excerpts_are_exact(text, files)
