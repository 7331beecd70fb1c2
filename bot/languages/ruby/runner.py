"""Runs RSpec and minitest. For each, a script in `helpers/` loads the test files and writes the results."""

import re
from abc import abstractmethod
from functools import cached_property
from pathlib import Path
from shlex import quote

from bot.core.sandbox_dirs import SandboxDirs
from bot.languages.ruby.ecosystem import RubyEcosystem
from bot.suites.cases import Case, Status, clip, load_errors
from bot.suites.execution import Execution
from bot.suites.project import Project
from bot.suites.runner import Canary, CanaryValues, Results, SuiteRunner

_HELPERS = Path(__file__).with_name("helpers")
_NAMES_RUNNER = re.compile(r"Gemfile|[^/]*\.gemspec|(spec|test)/(\w+_)?helper\.rb")
_SPEC_FILE = re.compile(r"(.*/)?spec/.*_spec\.rb")
_TEST_FILE = re.compile(r"(.*/)?test/(.*/)?((test|spec)_(?!helper\.)[^/]*|[^/]*_(test|spec))\.rb")
# Rake and Rails, too, run these only when asked: the tests of nested projects, sample files and system tests.
_ON_REQUEST = re.compile(r"^(?!test/|spec/)|/(fixtures?|dummy)/|^test/system/")


class RubyRunner(SuiteRunner):
    project_files: tuple[str, ...] = ("Gemfile",)
    needs_project_file = False
    project_file_is_weak = True
    source_suffixes = module_suffixes = (".rb",)
    config_files = (
        *("spec/spec_helper.rb", "spec/rails_helper.rb", "test/test_helper.rb", "test/helper.rb"),
        "config/environments/test.rb",
    )
    setup_files = RubyEcosystem.setup_files
    start_error = r"Could not find .* in locally installed gems|Run `bundle install`|cannot load such file -- minitest"

    program = ""
    first_test = ""  # Where a project's first test file would be.
    canary = ""

    @property
    def command(self) -> str:
        return self.user_command or ("bundle exec " if self.project.has("Gemfile") else "") + self.program

    @cached_property
    def _minitest_has_specs(self) -> bool:
        """Whether the files in `spec/` are written for minitest."""
        return MinitestRunner.supports(self.project) and not RSpecRunner.supports(self.project)

    @abstractmethod
    def arguments(self, execution: Execution, helper: str) -> str:
        """Return what to add to the command, so that it uses the helper script."""

    def write_canary(self, values: CanaryValues, dirs: SandboxDirs, sibling: str | None) -> Canary | None:
        body = self.canary.format(values=values, title=" ".join(values.words)).encode()
        paths = values.paths_beside(sibling or self.project.rooted(self.first_test))
        return next((Canary(values.camel, {path: body}) for path in paths if self.collects(path)), None)

    def execute(self, execution: Execution) -> Results:
        helper = f"miracle_{self.name}.rb"
        selected = execution.selected_files(self.collects)
        files = [self.project.local(file) or file for file in filter(self.collects, selected or execution.files)]
        execution.add_helpers(
            *(_HELPERS / name for name in ("miracle_results.rb", helper)),
            files=[file for file in files if selected or not _ON_REQUEST.search(file)],
            tests=execution.selected_tests(),
            seconds=execution.test_timeout,
        )
        execution.run(f"{self.command} {self.arguments(execution, quote(execution.scratch(helper)))}")
        results = execution.scratch_json("results.json")
        unloaded = {execution.tree_path(file) or file: message for file, message in results["unloaded"].items()}
        cases = [case for file, message in unloaded.items() for case in load_errors([file], message)]
        for test in results["tests"]:
            if (file := execution.tree_path(test["file"])) not in unloaded:
                group = test["group"] or self.project.local(file or "")
                name, status = f"{group}::{test['name']}", Status(test["status"])
                cases.append(Case(name, status, clip(test["message"]), file, selector=test["selector"]))
        if execution.exit_code and not cases:
            raise execution.no_report()
        execution.record_failures(cases)
        return Results(cases)


class RSpecRunner(RubyRunner):
    name = program = "rspec"
    project_files = ("Gemfile", ".rspec")
    programs = "rspec"
    plain_command = r"(?:bundle exec |bin/)?rspec(?: .*)?"
    first_test = "spec/main_spec.rb"
    canary = (
        'RSpec.describe "{values.camel}" do\n  it "{title}" do\n'
        "    expect({values.left} + {values.right}).to eq({values.wrong})\n  end\nend\n"
    )

    @classmethod
    def supports(cls, project: Project) -> bool:
        return project.has(".rspec") or _names(project, "rspec", _SPEC_FILE)

    def collects(self, path: str) -> bool:
        return bool(_SPEC_FILE.fullmatch(self.project.local(path) or "")) and not self._minitest_has_specs

    def arguments(self, execution: Execution, helper: str) -> str:
        files = [self.project.local(file) or file for file in execution.selected_files() or ()]
        examples = [f"--example={title}" for title in execution.selected_tests()]
        chosen = " ".join(map(quote, [*examples, *files]))
        return f"--require {helper} --format progress --format Miracle::Formatter --no-fail-fast {chosen}"


class MinitestRunner(RubyRunner):
    name = "minitest"
    program = "ruby -Ilib -Itest -Ispec"
    first_test = "test/main_test.rb"
    canary = (
        'require "minitest/autorun"\n\nclass {values.camel}Test < Minitest::Test\n  def test_{values.snake}\n'
        "    assert_equal {values.wrong}, {values.left} + {values.right}\n  end\nend\n"
    )

    @classmethod
    def supports(cls, project: Project) -> bool:
        return _names(project, "minitest|rails/test_help", re.compile(f"{_TEST_FILE.pattern}|{_SPEC_FILE.pattern}"))

    def collects(self, path: str) -> bool:
        local = self.project.local(path) or ""
        return bool(_TEST_FILE.fullmatch(local) or (self._minitest_has_specs and _SPEC_FILE.fullmatch(local)))

    def arguments(self, execution: Execution, helper: str) -> str:
        return helper


def _names(project: Project, runner: str, test_files: re.Pattern[str]) -> bool:
    """Whether the project's manifests, its test helpers or its first test file name this runner."""
    tests = sorted(filter(test_files.fullmatch, project.local_paths))
    files = [*filter(_NAMES_RUNNER.fullmatch, project.local_paths), *tests[:1]]
    return any(re.search(runner, project.read(file), re.IGNORECASE) for file in files)
