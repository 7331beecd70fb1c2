"""Finds what there is to install for a project's suites."""

from dataclasses import dataclass
from functools import cached_property

from bot.languages import LANGUAGES
from bot.languages.installer import Installer, InstallMethod
from bot.languages.manifests import INSTALLERS
from bot.suites import SuiteRunner
from bot.suites.project import Project


@dataclass(frozen=True, eq=False)
class Install:
    """One project or workspace, and the suites that need it installed."""

    installer: Installer
    project: Project
    suites: list[SuiteRunner]

    @property
    def directory(self) -> str:
        return self.project.settings.directory

    @property
    def key(self) -> tuple[str, str]:
        return self.installer.name, self.directory

    @cached_property
    def methods(self) -> list[InstallMethod]:
        return self.installer.methods(self.project)

    def index_of(self, method: InstallMethod) -> int:
        """The place of the first method that installs in this way."""
        return next(
            index for index, each in enumerate(self.methods) if method.command in (each.command, each.relocking)
        )


def find_installs(runner: SuiteRunner) -> list[Install]:
    """In the order of the suites, so the main one's comes first."""
    installs: dict[tuple[str, str], Install] = {}
    for suite in runner.suites:
        for installer, root in _installers(suite):
            install = Install(installer, root, [])
            installs.setdefault(install.key, install).suites.append(suite)
    return list(installs.values())


def _installers(suite: SuiteRunner) -> list[tuple[Installer, Project]]:
    """Those of the runner's language. A command that runs as it is may need any whose manifest is beside it."""
    known = getattr(suite, "known", suite)
    own = [each for language in LANGUAGES if type(known) in language.runners for each in language.ecosystem.installers]
    chosen = [each for each in own if each.name == known.name] or own
    if known is not suite:
        chosen += [each for each in INSTALLERS if each not in chosen and suite.project.has(*each.files)]
    return [(each, root) for each in chosen if (root := each.root(suite.project))]
