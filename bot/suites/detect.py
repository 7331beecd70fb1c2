"""Chooses the runner from the settings and the base tree."""

import re

from bot.sandbox.protocol import Sandbox
from bot.settings import SuiteSettings
from bot.suites import shell
from bot.suites.command import CommandRunner
from bot.suites.project import Project
from bot.suites.protocol import SuiteRunner
from bot.suites.python import PythonRunner
from bot.workspace import Tree, Workspace


def detect_runner(workspace: Workspace, tree: Tree, settings: SuiteSettings, sandbox: Sandbox) -> SuiteRunner:
    project = Project(workspace, tree, settings)
    if not settings.command:
        return PythonRunner(project, sandbox)
    if (
        shell.is_simple(settings.command)
        and re.match(r"(python3? -m )?pytest", settings.command)
        and not settings.report
    ):
        return PythonRunner(project, sandbox, settings.command)
    return CommandRunner(project, sandbox, settings.command, PythonRunner(project, sandbox))
