"""Finds a project's test runner, runs it in the sandbox and reads its results."""

from bot.suites.protocol import EVERYTHING, Case, Plant, Selection, Status, SuiteRun, SuiteRunner

__all__ = ["EVERYTHING", "Case", "Plant", "Selection", "Status", "SuiteRun", "SuiteRunner"]
