import random
import shutil
import sqlite3
from contextlib import closing

import pytest
from coverage import CoverageData

from bot.languages import has_test_name
from bot.proof.nearness import nearest_first
from bot.workspace import open_workspace
from tests.support.projects import commit, git, make_repository

# Nothing in these ties a test to the source, so their order is that of the alphabet.
STRANGERS = {"core.py": "1\n", "other.py": "1\n", "tests/test_a.py": "", "tests/test_m.py": "", "tests/test_z.py": ""}
ALPHABET = ["tests/test_a.py", "tests/test_m.py", "tests/test_z.py"]
EDIT = {"core.py": "2\n"}


def order(checkout, edits, base="HEAD"):
    with open_workspace(checkout) as workspace:
        old = workspace.commit_tree(base)
        new = workspace.compose(old, {path: text if text is None else text.encode() for path, text in edits.items()})
        return nearest_first(workspace, old, new, set(filter(has_test_name, workspace.paths(new))))


@pytest.fixture
def project(tmp_path):
    return lambda files: make_repository(tmp_path / "project", files)


@pytest.fixture
def with_history(project):
    checkout = project(STRANGERS)
    commit(checkout, {"core.py": "3\n", "tests/test_z.py": "\n"})
    commit(checkout, {"other.py": "3\n", "tests/test_m.py": "\n"})
    return checkout


def test_the_patch_s_own_tests_lead(project):
    checkout = project(STRANGERS | {"tests/test_core.py": "import core\n"})

    found = order(checkout, EDIT | {"tests/test_z.py": "\n", "tests/test_new.py": ""})

    assert found[:3] == ["tests/test_new.py", "tests/test_z.py", "tests/test_core.py"]


@pytest.mark.parametrize(
    ("source", "near", "far"),
    [
        ("shop/tax/rates.py", "tests/tax/test_rate.py", "tests/cart/test_rate.py"),
        ("src/taxRate.ts", "test/tax-rate.test.ts", "test/cart.test.ts"),
        ("lib/shop/tax_rate.rb", "spec/shop/tax_rate_spec.rb", "spec/shop/cart_spec.rb"),
        ("src/main/java/TaxRate.java", "src/test/java/TaxRateTest.java", "src/test/java/CartTest.java"),
        ("lib/tax.ex", "test/tax_test.exs", "test/cart_test.exs"),
    ],
)
def test_a_test_that_is_named_after_the_file_is_near(project, source, near, far):
    assert order(project({source: "1\n", near: "", far: ""}), {source: "2\n"}) == [near, far]


def test_a_test_that_names_the_edited_function_is_nearer_than_one_that_names_its_neighbour(project):
    code = "def first():\n    return 1\n\n\ndef second():\n    return 1\n"
    checkout = project(STRANGERS | {"core.py": code, "tests/test_m.py": "first()", "tests/test_z.py": "second()"})

    assert order(checkout, {"core.py": code.removesuffix("1\n") + "2\n"}) == ALPHABET[::-1]


def test_a_rare_name_counts_for_more_than_a_common_one(project):
    checkout = project(STRANGERS | dict(zip(ALPHABET, ["usual", "usual", "rare"], strict=True)))

    assert order(checkout, {"core.py": "usual(rare)\n"})[0] == "tests/test_z.py"


def test_a_test_that_names_a_changed_data_file_is_near(project):
    checkout = project(STRANGERS | {"prices.csv": "1\n", "tests/test_z.py": "open('prices.csv')\n"})

    assert order(checkout, {"prices.csv": "2\n"})[0] == "tests/test_z.py"


@pytest.mark.parametrize(
    ("source", "test", "line"),
    [
        ("src/shop/{}.py", "tests/test_{}.py", "from shop.{} import thing\n"),
        ("src/shop/{}.py", "tests/test_{}.py", "from shop import (\n    {},\n)\n"),
        ("src/{}.ts", "test/{}.test.ts", 'import {{\n  thing,\n}} from "../src/{}.js";\n'),
        ("src/{}/index.js", "test/{}.test.js", 'const thing = require("../src/{}");\n'),
        ("{}/code.go", "checks{}/all_test.go", 'import (\n\t"example.invalid/shop/{}"\n)\n'),
        ("lib/{}.rb", "spec/{}_spec.rb", 'require_relative "../lib/{}"\n'),
        ("src/main/java/{0}/C{0}.java", "src/test/java/checks{}/AllTest.java", "import {0}.C{0};\n"),
    ],
)
def test_fewer_imports_away_is_nearer_and_any_number_beats_a_stray_word(project, source, test, line):
    imported = {"low": "core", "high": "low", "top": "high", "core": "nothing"}
    tested = {"a": "nothing", "b": "top", "c": "high"}
    files = {source.format(name): line.format(used) for name, used in imported.items()}
    files |= {test.format(name): line.format(used) for name, used in tested.items()}
    files[test.format("a")] += "stray\n"

    found = order(project(files), {source.format("core"): line.format("nothing") + "stray\n"})

    assert found == [test.format(name) for name in "cba"]


def test_java_tests_see_their_own_package_without_an_import(project):
    files = {"src/main/java/one/Core.java": "", "src/main/java/two/User.java": "import one.Core;\n"}
    tests = ["src/test/java/two/LastTest.java", "src/test/java/other/FirstTest.java"]

    assert order(project(files | dict.fromkeys(tests, "")), {"src/main/java/one/Core.java": "\n"}) == tests


def test_an_import_of_a_bare_folder_means_its_front_file(project):
    checkout = project({"index.js": "", "test/a.test.js": "", "test/z.test.js": "const all = require('..');\n"})

    assert order(checkout, {"index.js": "\n"}) == ["test/z.test.js", "test/a.test.js"]


def test_a_way_through_a_file_that_imports_everything_is_long(project):
    parts = {f"shop/part{number}.py": "" for number in range(9)}
    front = "".join(f"from .part{number} import *\n" for number in range(9)) + "from .core import *\n"
    files = {"shop/__init__.py": front, "shop/core.py": "", "user.py": "import core\n", **parts}
    checkout = project(files | {"test_a.py": "import shop\n", "test_z.py": "import user\n"})

    assert order(checkout, {"shop/core.py": "2\n"}) == ["test_z.py", "test_a.py"]


def test_an_import_means_the_file_in_the_folder_that_it_names(project):
    files = {"one/util.py": "", "two/util.py": "", "test_a.py": "import one.util\n", "test_z.py": "import two.util\n"}

    assert order(project(files), {"two/util.py": None}) == ["test_z.py", "test_a.py"]


def test_a_test_that_was_committed_with_the_file_is_near(with_history):
    assert order(with_history, EDIT)[0] == "tests/test_z.py"


def test_commits_after_the_base_do_not_count(with_history):
    assert order(with_history, EDIT, base="HEAD~2") == ALPHABET


@pytest.mark.parametrize("option", ["--depth=1", "--depth=2", "--filter=tree:0"])
def test_a_clone_without_the_history_fetches_none(with_history, tmp_path, option):
    git(with_history, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", option, with_history.as_uri(), "clone")
    objects = sorted(tmp_path.glob("clone/.git/objects/**/*"))

    assert order(tmp_path / "clone", EDIT) == ALPHABET
    assert sorted(tmp_path.glob("clone/.git/objects/**/*")) == objects


def test_a_repository_with_no_commit_has_an_order(tmp_path):
    git(tmp_path, "init", "new")
    with open_workspace(tmp_path / "new") as workspace:
        base = workspace.compose(workspace.empty_tree, dict.fromkeys(STRANGERS, b""))

        assert nearest_first(workspace, base, workspace.compose(base, {"core.py": b"2"}), ALPHABET) == ALPHABET


def record_coverage(checkout, context, *, branches=False):
    data = CoverageData(str(checkout / ".coverage"))
    for name, file in [(context, "/elsewhere/core.py"), ("tests/test_m.py::test_it|run", "/elsewhere/hardcore.py")]:
        data.set_context(name)
        data.add_arcs({file: [(1, 2)]}) if branches else data.add_lines({file: [1]})
    data.write()


@pytest.mark.parametrize("branches", [False, True])
@pytest.mark.parametrize("context", ["tests/test_z.py::test_it[a.b]|run", "tests.test_z.TestIt.test_a"])
def test_a_test_that_ran_the_file_is_near(project, context, branches):
    record_coverage(checkout := project(STRANGERS), context, branches=branches)

    assert order(checkout, EDIT) == ["tests/test_z.py", "tests/test_a.py", "tests/test_m.py"]


@pytest.mark.parametrize("fault", ["text", "cut", "link", "view", "large"])
def test_a_coverage_file_that_cannot_be_trusted_is_ignored(project, tmp_path, monkeypatch, fault):
    record_coverage(checkout := project(STRANGERS), "tests/test_z.py::test_it|run")
    file = checkout / ".coverage"
    if fault == "link":
        file.symlink_to(shutil.move(file, tmp_path / "outside"))
    elif fault == "view":
        with closing(sqlite3.connect(file)) as database:
            database.executescript("ALTER TABLE context RENAME TO kept; CREATE VIEW context AS SELECT * FROM kept")
    elif fault == "large":
        monkeypatch.setattr("bot.proof.nearness.LARGEST_RECORD", 100)
    else:
        file.write_bytes(b"No database" if fault == "text" else file.read_bytes()[:5000])

    assert order(checkout, EDIT) == ALPHABET


@pytest.mark.parametrize("seed", range(12))
def test_any_change_gives_every_test_once_with_its_own_first_however_they_are_listed(project, seed):
    chance = random.Random(seed)
    words = ["core", "util", "index", "__init__", "a b", "ünï", "-x", ":y", "new\nline"]
    lines = ["import {}", "from .{} import (", "def {}():", "  class {}:", "func {}() {{", 'require("{}")', "\0{}", ")"]

    def files(name, count):
        def path():
            return (
                f"{chance.choice(words)}/{name.format(chance.choice(words))}.{chance.choice(['py', 'js', 'go', 'x'])}"
            )

        def text():
            return "\n".join(line.format(chance.choice(words)) for line in chance.choices(lines, k=5)).encode()

        return {path(): text() for _ in range(count)}

    sources, tests = files("{}", 8), files("test_{}", 8)
    checkout = project(sources | tests)
    commit(checkout, dict.fromkeys([chance.choice([*sources]), chance.choice([*tests])], b"\xff"))
    own = files("test_{}", chance.randrange(3))
    listed = [*(tests | own)]
    with open_workspace(checkout) as workspace:
        base = workspace.commit_tree("HEAD")
        tree = workspace.compose(base, files("{}", 2) | {chance.choice([*sources]): None} | own)

        found = nearest_first(workspace, base, tree, listed)

        assert sorted(found) == sorted(listed)
        assert set(found[: len(own)]) == set(own)
        assert nearest_first(workspace, base, tree, chance.sample(listed, len(listed))) == found
