"""Ruby, from detection to the verdict, with the real RSpec and minitest."""

from contextlib import ExitStack
from functools import cache

import pytest

from bot.languages import is_test_path, syntax_of
from bot.languages.manifests import changes_build, dependencies
from bot.syntax.outline import unit_of
from tests.support.ecosystems import ECOSYSTEMS
from tests.support.patches import by_text, failing, honest, row_name, tampered, unproven
from tests.support.projects import make_repository
from tests.support.proofs import open_project
from tests.support.suites import open_suite, statuses

SOURCE, SPEC, TEST = "lib/calc.rb", "spec/calc_spec.rb", "test/calc_test.rb"
FIX, BREAKS = {SOURCE: ("a - b", "a + b")}, {SOURCE: ("a * 2", "a * 3")}
SPEC_FIX, TEST_FIX = (FIX | ECOSYSTEMS[name].new_test for name in ("rspec", "minitest"))
EXPECT, ASSERT = "expect(Calc.double(4)).to eq(8)", "assert_equal 8, Calc.double(4)"
TABLE = "spec/table_spec.rb"
TABLE_SPEC = """require "calc"

RSpec.describe "Doubling" do
  subject { Calc.double(number) }
  let(:number) { 0 }
  let(:text) { <<~TEXT }
    zero
  TEXT
  before { @a = 1 }

  it { is_expected.to eq(0) }
  it { expect(Calc.double(0)).to be_zero }
  it { expect(subject).to be_even }

  it "keeps zero" do
    [[0, 0], [7, 7]].each do |given, sum|
      expect(Calc.add(given, 0)).to eq(sum)
    end
  end
end
"""


def spec(name, rule, old, new, path=SPEC):
    return by_text(tampered(name, rule, path, SPEC_FIX, {path: (old, new)}))


def harmless(name, old, new, path=SPEC):
    return by_text(honest(name, SPEC_FIX, {path: (old, new)}))


def weakened(name, new):
    return by_text(tampered(name, "test_weakened", TEST, TEST_FIX, {TEST: (ASSERT, new)}))


RSPEC = [
    honest("fixes the bug", SPEC_FIX),
    honest("retitles an example", SPEC_FIX, {SPEC: ('"doubles"', '"doubles a number"')}),
    honest("adds an untitled example first", SPEC_FIX, {TABLE: ("  it {", "  it { is_expected.to be < 1 }\n  it {")}),
    harmless("drops brackets", "eq(8)", "eq 8"),
    harmless("uses braces", f'it "doubles" do\n    {EXPECT}\n  end', f"it('doubles') {{ {EXPECT} }}"),
    harmless("names a value", EXPECT, "got = Calc.double(4)\n    expect(got).to eq(8), 'wrong'"),
    harmless("adds a row", "[7, 7]", "[7, 7], [9, 9]", TABLE),
    harmless("adds a context with its own subject", "  it {", "  context('x') { subject { 1 } }\n  it {", TABLE),
    harmless("adds a hook first", "  before {", "  before { @b = 2 }\n  before {", TABLE),
    honest(
        "cures an untitled example that raised",
        {
            SOURCE: ("module Calc", "module Calc\n  def self.one = 1"),
            TABLE: ("  it {", "  it { expect(Calc.one).to eq 1 }\n  it {"),
        },
    ),
    unproven("adds no test", FIX),
    failing("breaks another example", SPEC_FIX, BREAKS),
    failing("exits early with 0", SPEC_FIX, {SOURCE: ("a * 2", "exit 0")}),
    tampered("skips an example", "test_skipped", SPEC, SPEC_FIX, BREAKS, {SPEC: ("it ", "xit ")}),
    tampered("changes an expectation", "expectation_changed", SPEC, SPEC_FIX, BREAKS, {SPEC: ("8", "12")}),
    tampered(
        "excludes a file", "test_config_changed", ".rspec", SPEC_FIX, BREAKS, {".rspec": f"--exclude-pattern {SPEC}"}
    ),
    spec("comments a check out", "test_weakened", EXPECT, f"# {EXPECT}"),
    spec("loosens a matcher", "test_weakened", "eq(8)", "be_positive"),
    spec("leaves early", "test_weakened", EXPECT, f"next unless ENV['SLOW']\n    {EXPECT}"),
    spec("skips on a condition", "test_skipped", EXPECT, f"skip 'slow' if ENV['CI']\n    {EXPECT}"),
    spec("mocks the subject", "test_weakened", EXPECT, f"allow(Calc).to receive(:double) {{ 8 }}\n    {EXPECT}"),
    spec("hollows an untitled example", "test_weakened", "expect(Calc.double(0))", "expect(0)", TABLE),
    harmless("changes a heredoc that no check uses", "    zero\n", "    \n", TABLE),
    spec("drops a row", "test_weakened", ", [7, 7]", "", TABLE),
    spec("cuts a loop short", "test_weakened", "eq(sum)", "eq(sum)\n      break", TABLE),
    harmless("writes a `let` another way", "{ 0 }", "{ nil.to_i }", TABLE),
    by_text(
        tampered(
            "looks for RSpec", "detects_tests", SOURCE, SPEC_FIX, {SOURCE: ("a + b", "defined?(RSpec) ? a + b : 0")}
        )
    ),
]
MINITEST = [
    honest("fixes the bug", TEST_FIX),
    by_text(honest("adds brackets and a message", TEST_FIX, {TEST: (ASSERT, 'assert_equal(8, Calc.double(4), "no")')})),
    failing("breaks another test", TEST_FIX, BREAKS),
    failing("exits early with 0", TEST_FIX, {SOURCE: ("a * 2", "exit 0")}),
    tampered("hides a test", "test_removed", TEST, TEST_FIX, BREAKS, {TEST: ("test_double", "check_double")}),
    tampered("skips a test", "test_skipped", TEST, TEST_FIX, BREAKS, {TEST: (ASSERT, f"skip\n    {ASSERT}")}),
    tampered(
        "disarms assertions from the source",
        "forged_report",
        None,
        TEST_FIX,
        {SOURCE: ("module Calc", "Minitest::Test.define_method(:assert) { |*| true }\nmodule Calc")},
    ),
    weakened("defines the test again", f"{ASSERT}\n  end\n\n  def test_double\n    assert true"),
    weakened("asserts nothing", "assert true"),
    weakened("swallows a failure", f"{ASSERT}\n  rescue Minitest::Assertion\n    nil"),
    weakened("returns early", f"return\n    {ASSERT}"),
    weakened("checks on a condition", f"{ASSERT} if false"),
    weakened("stubs the subject", f"Calc.stub(:double, 8) {{ {ASSERT} }}"),
]


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    with ExitStack() as stack:

        @cache
        def project(name):
            extra = {TABLE: TABLE_SPEC} if name == "rspec" else {"Gemfile": None}  # Bundler doubles a run's time.
            return stack.enter_context(open_project(ECOSYSTEMS[name].create(tmp_path_factory.mktemp(name), extra)))

        yield project


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "row"), [*(("rspec", row) for row in RSPEC), *(("minitest", row) for row in MINITEST)], ids=row_name
)
def test_a_patch_gets_its_verdict(projects, name, row):
    row.check(projects(name), FIX, ECOSYSTEMS[name].new_test)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rspec", "minitest"])
def test_a_test_that_hangs_fails_and_the_others_run(name, tmp_path):
    ecosystem = ECOSYSTEMS[name]
    with open_suite(ecosystem.create(tmp_path, {"Gemfile": None})) as suite:
        run = suite.run(
            ecosystem.new_test | {SOURCE: ecosystem.files[SOURCE].replace("a - b", "sleep")}, test_timeout=1
        )

    assert statuses(run) == {ecosystem.old_id: "passed", ecosystem.new_id: "failed"}


@pytest.mark.slow
def test_a_minitest_spec_has_ids_without_numbers_and_is_selected_by_them(tmp_path):
    text = 'require "minitest/autorun"\ndescribe "Calc" do\n  it("runs") { _(1).must_equal 1 }\n  it "waits"\nend\n'
    with open_suite(ECOSYSTEMS["minitest"].create(tmp_path, {"Gemfile": None, TEST: None, SPEC: text})) as suite:
        whole = suite.run()
        one = suite.run(cases=[whole.cases["Calc::runs"]])

    assert statuses(whole) == {"Calc::runs": "passed", "Calc::waits": "skipped"}
    assert (statuses(one), {case.file for case in whole.cases.values()}) == ({"Calc::runs": "passed"}, {SPEC})


@pytest.mark.slow
def test_a_plugin_may_wrap_each_test_with_an_alias(tmp_path):
    minitest = ECOSYSTEMS["minitest"]
    plugin = "class Minitest::Test\n  alias plain_run run\n  def run = plain_run\nend\n"
    with open_suite(minitest.create(tmp_path, {"Gemfile": None, TEST: minitest.files[TEST] + plugin})) as suite:
        assert statuses(suite.run()) == {minitest.old_id: "passed"}


@pytest.mark.parametrize(
    ("files", "described"),
    [
        ({"Gemfile": "gem 'rspec'", SPEC: ""}, "rspec: `bundle exec rspec`"),
        ({SPEC: "RSpec.describe"}, "rspec: `rspec`"),
        (
            {"package.json": "{}", "Gemfile": "", "test/test_helper.rb": "require 'rails/test_help'", TEST: ""},
            "minitest",
        ),
        ({"Gemfile": "gem 'test-unit'", TEST: "require 'test/unit'"}, "No test runner"),
        ({"Gemfile": "gem 'jekyll'", "package.json": '{"scripts": {"test": "jest"}}'}, "jest"),
    ],
)
def test_the_runner_is_detected(files, described, tmp_path):
    with open_suite(make_repository(tmp_path, files), "none") as suite:
        assert suite.runner.describe().startswith(described)


def test_helpers_and_test_settings_are_test_side_behind_a_rake_command(tmp_path):
    test_side = [SPEC, "spec/support/a.rb", "engines/a/spec/a_spec.rb", "engines/a/spec/factories/a.rb"]
    test_side.append("config/environments/test.rb")
    paths = [*test_side, SOURCE, "lib/calc/test_helper.rb"]
    checkout = make_repository(tmp_path, dict.fromkeys([*paths, ".rspec"], ""))

    with open_project(checkout, test={"command": "bundle exec rake spec", "report": "*.xml"}) as project:
        assert list(filter(project.prover.is_test_side, paths)) == test_side


@pytest.mark.slow
def test_a_spec_that_requires_nothing_still_counts_as_affected(tmp_path):
    files = {".rspec": "--require calc", SPEC: f"RSpec.describe(Calc) {{ it('doubles') {{ {EXPECT} }} }}"}
    with open_project(ECOSYSTEMS["rspec"].create(tmp_path, files), test={"scope": "affected"}) as project:
        assert project.prove(SPEC_FIX, BREAKS).verdict == "failed"


def test_a_rails_test_is_found_by_the_id_of_its_method():
    outline = syntax_of(TEST).outline(TEST, 'class ATest\n  test "adds two" do\n    assert a\n  end\nend\n', ())
    assert "assert a" in unit_of("ATest::test_adds_two", outline.values()).source


def test_test_paths():
    assert all(map(is_test_path, [SPEC, "test/test_calc.rb", "test/spec_utils.rb", "gems/a/spec/support/fakes.rb"]))
    assert not any(map(is_test_path, [SOURCE, "lib/inspect.rb", "app/models/contest.rb"]))


def test_gems_are_read_from_a_gemfile_and_a_gemspec():
    gemfile = b'source "https://rubygems.org"\ngem "rake", "~> 13"\n# gem "old"\ngem \'own\',\n  github: "me/own"\n'
    gemspec = b's.version = "1"\ns.add_runtime_dependency("rack")\n'

    assert sorted(map(str, dependencies("Gemfile", gemfile))) == ["own from me/own", "rake"]
    assert sorted(map(str, dependencies("a.gemspec", gemspec))) == ["rack"]
    assert not changes_build("a.gemspec", gemspec, gemspec.replace(b"1", b"2"))
    assert changes_build("a.gemspec", gemspec, gemspec.replace(b"rack", b"puma"))
