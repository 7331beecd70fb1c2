"""Finds a project's test runner, runs it in the sandbox and reads its results."""

from bot.suites.detect import detect_runner
from bot.suites.manifests import changes_build
from bot.suites.protocol import EVERYTHING, Case, Plant, Selection, Status, SuiteRun, SuiteRunner

__all__ = [
    "EVERYTHING",
    "Case",
    "Plant",
    "Selection",
    "Status",
    "SuiteRun",
    "SuiteRunner",
    "changes_build",
    "detect_runner",
]
