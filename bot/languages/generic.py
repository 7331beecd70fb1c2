"""The runner for a project that no other runner recognises. Its runs are no evidence, and say what to set."""

from bot.core.globs import matches_ending
from bot.languages.ecosystem import GenericEcosystem
from bot.suites.cases import NoEvidence
from bot.suites.execution import Execution
from bot.suites.runner import Results, SuiteRunner

_TEST_FILES = ("*_test.*", "*_spec.rb", "test_*.*", "*.test.*", "*.spec.*", "*Test.*", "*Tests.*", "*.bats")
_REMEDY = (
    "No test runner was recognised. Set `test.command` to a command that writes JUnit XML to `{report}`, "
    "or `test.directory` to the folder that holds the project."
)


class UnknownRunner(SuiteRunner):
    name = "none"
    selects = False
    project_file_is_weak = True
    source_suffixes = (".rb", ".php", ".cs", ".c", ".cc", ".cpp", ".swift", ".ex", ".hs", ".dart", ".lua", ".zig")
    module_suffixes = (".rb", ".php", ".cs", ".c", ".cc", ".cpp", ".swift", ".exs")
    config_files = (".rspec", "phpunit.xml", "phpunit.xml.dist", "*.runsettings", "ava.config.*", ".taprc")
    setup_files = GenericEcosystem.setup_files

    def describe(self) -> str:
        return _REMEDY

    def collects(self, path: str) -> bool:
        return self.project.local(path) is not None and matches_ending(path, _TEST_FILES)

    def execute(self, execution: Execution) -> Results:
        raise NoEvidence(_REMEDY)
