"""What all test runners share: running in the sandbox, JUnit reports and coverage."""

from bot.suites.manifests import changes_build
from bot.suites.protocol import EVERYTHING, Canary, Case, Selection, Status, SuiteRun, SuiteRunner

__all__ = [
    "EVERYTHING",
    "Canary",
    "Case",
    "Selection",
    "Status",
    "SuiteRun",
    "SuiteRunner",
    "changes_build",
]
