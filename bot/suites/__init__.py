"""What all test runners share: running in the sandbox, JUnit reports and coverage."""

from bot.suites.cases import EVERYTHING, Case, Selection, Status, SuiteRun
from bot.suites.pace import Pace
from bot.suites.runner import Canary, SuiteRunner

__all__ = ["EVERYTHING", "Canary", "Case", "Pace", "Selection", "Status", "SuiteRun", "SuiteRunner"]
