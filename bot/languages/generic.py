"""For a project whose runner is not known. Its runs are no evidence, and say what to set."""

from bot.suites.call import Call
from bot.suites.cases import NoEvidence
from bot.suites.protocol import Case
from bot.suites.runner import Runner, named

_TEST_FILES = ("*_test.*", "*_spec.rb", "test_*.*", "*.test.*", "*.spec.*", "*Test.*", "*Tests.*", "*.bats")
_REMEDY = (
    "No test runner was recognised. Set `test.command` to a command that writes JUnit XML to `{report}`, "
    "or `test.directory` to the folder that holds the project."
)


class UnknownRunner(Runner):
    name = "none"
    selects = False
    command = ""
    configuration = (".rspec", "phpunit.xml", "phpunit.xml.dist", "*.runsettings", "ava.config.*", ".taprc")
    dependencies = ("Gemfile", "Gemfile.lock", "composer.json", "composer.lock", "mix.lock", "package*.json")

    def describe(self) -> str:
        return _REMEDY

    def collects(self, path: str) -> bool:
        return self.project.local(path) is not None and named(path, _TEST_FILES)

    def execute(self, call: Call) -> list[Case]:
        raise NoEvidence(_REMEDY)
