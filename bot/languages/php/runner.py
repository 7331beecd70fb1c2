"""Runs PHPUnit, with only the options that releases 9 to 12 share."""

import posixpath
import re
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from shlex import join, quote

from bot.core.sandbox_dirs import SandboxDirs
from bot.languages.php.config import (
    COMPOSER_SPLITTER,
    CONFIG_FILES,
    attribute,
    composer_folders,
    phpunit_config,
    suite_patterns,
)
from bot.languages.php.ecosystem import PhpEcosystem
from bot.languages.unparsed import UnparsedRunner
from bot.suites.cases import Case, load_errors
from bot.suites.execution import Execution, read_text
from bot.suites.junit import merge_attempts, read_report
from bot.suites.project import Project
from bot.suites.runner import Canary, CanaryValues, Results
from bot.syntax.braces import BraceDialect
from bot.syntax.mixed import Splitter

_CONFIG_COPY = ".miracle-phpunit.xml"  # Beside the original, because its paths start at its own folder.
# How PHPUnit 9 reports a test that ended with a warning, or that checked nothing. It neither passed nor failed.
_UNDECIDED = re.compile(rb'<(warning|error(?= type="[^"]*Risky))\b[^>]*(?<!/)>[^<]*</\1>')
_DIALECT = BraceDialect(
    comment=r"/\*.*?\*/|(?://|#)[^\n]*",
    whole=r"#\[(?:[^][]|\[[^][]*\])*\]|<<<[\"']?(?P<mark>\w+).*?^[ \t]*(?P=mark)\b",
    jump=r"(?i)\b(return|exit|die|goto|break|continue|markTest\w+|expectException|expectNotToPerformAssertions)\b",
    override=r"\bfunction (assert\w*|expect\w*|fail)\b",
)
_CANARY = """\
<?php

class {name} extends \\PHPUnit\\Framework\\TestCase
{{
    public function test{values.camel}(): void
    {{
        $this->assertSame({values.wrong}, {values.left} + {values.right});
    }}
}}
"""


class PhpUnitRunner(UnparsedRunner):
    name = programs = "phpunit"
    project_files = CONFIG_FILES
    needs_project_file = False
    source_suffixes = module_suffixes = (".php",)
    setup_files = PhpEcosystem.setup_files
    plain_command = r"(?:\S*/)?phpunit(?: --(?:testsuite|group|exclude-group)[ =]\S+)*"

    @classmethod
    def supports(cls, project: Project) -> bool:
        """Pest reads PHPUnit's configuration too, but PHPUnit cannot run its tests."""
        manifest = project.read("composer.json")
        is_used = project.has(*CONFIG_FILES) or '"phpunit/phpunit"' in manifest
        return (is_used and '"pestphp/pest"' not in manifest) or "phpunit" in (project.settings.command or "")

    @property
    def command(self) -> str:
        return self.user_command or "phpunit"

    @cached_property
    def _config(self) -> str:
        return phpunit_config(self.project.read)

    @cached_property
    def _patterns(self) -> list[str]:
        usual = ["[Tt]ests/*Test.php", "test/*Test.php"]
        return (suite_patterns(self._config) or usual) if self.supports(self.project) else []

    def collects(self, path: str) -> bool:
        local = self.project.local(path) or ""
        return not local.startswith("vendor/") and any(fnmatchcase(local, pattern) for pattern in self._patterns)

    def configures(self, path: str) -> bool:
        """The bootstrap script too, unless it is the program's own."""
        bootstrap = self.project.rooted(attribute("bootstrap", self._config))
        return path == bootstrap and re.search("test|phpunit|^bootstrap", self.local(path), re.IGNORECASE) is not None

    def splitter(self, path: str) -> Splitter | None:
        return COMPOSER_SPLITTER if self.project.local(path) == "composer.json" else None

    def disarmed(self, path: str, old: str, new: str) -> str | None:
        return _DIALECT.disarmed(old, new) if path.endswith(".php") else None

    def write_canary(self, values: CanaryValues, dirs: SandboxDirs, sibling: str | None) -> Canary | None:
        name = f"{values.camel}Test"
        path = posixpath.join(posixpath.dirname(sibling) if sibling else self.project.rooted("tests"), f"{name}.php")
        body = _CANARY.format(name=name, values=values).encode()
        return Canary(values.camel, {path: body}) if self.collects(path) else None

    def execute(self, execution: Execution) -> Results:
        """A file that does not load ends the whole run. So it is taken out of the copy, and the rest run again."""
        files = list(filter(self.collects, execution.files))
        command, cases = self._command_line(execution, files), []
        while files:
            finished = execution.run(command)
            if report := execution.scratch_bytes("report.xml"):
                tests = merge_attempts(read_report(_UNDECIDED.sub(b"<skipped/>", report)))
                cases += [_located(execution, test) for test in tests]
                break
            if not finished.exit_code and "No tests executed" in finished.output:
                break
            named = {finished.output.find(f"{execution.inside.tree}/{file}"): file for file in files}
            if not (places := named.keys() - {-1}):
                raise execution.no_report()
            files.remove(broken := named[min(places)])
            cases += load_errors([broken], finished.output)
            execution.run_unrecorded(f"rm -f {quote(str(execution.inside.tree / broken))}")
        execution.record_failures(cases)
        return Results(cases)

    def _command_line(self, execution: Execution, files: list[str]) -> str:
        vendor, programs = composer_folders(self.project.read)
        has_autoloader = self._refresh_autoloader(execution, vendor)
        installed = f"{programs}/phpunit"
        program = self.user_command or (
            f"./{quote(installed)}" if execution.exists(self.project.rooted(installed)) else "phpunit"
        )
        execution.record_command(program)
        options = ["--log-junit", execution.scratch("report.xml"), "--no-coverage", *_filter(execution)]
        config = phpunit_config(execution.read)
        if has_autoloader and not attribute("bootstrap", config):
            options += ["--bootstrap", f"{vendor}/autoload.php"]
        if not suite_patterns(config):
            options += [self.local(file).partition("/")[0] for file in files[:1]]
        copy = execution.write_scratch("phpunit.xml", config or "<phpunit/>")
        return f"cp {quote(copy)} {_CONFIG_COPY} && {program} --configuration {_CONFIG_COPY} {join(options)}"

    def _refresh_autoloader(self, execution: Execution, vendor: str) -> bool:
        """Composer's class map lists the classes of the tree that was installed. Return whether there is a loader."""
        folder = execution.dirs.tree / self.project.rooted(vendor)
        if folder.resolve() != execution.dirs.tree.resolve() / self.project.rooted(vendor):
            execution.stale = f"`{vendor}` lies elsewhere, so it loads another copy. Run `composer install` in place."
        elif execution.read("composer.json"):
            dump = "COMPOSER_DISABLE_NETWORK=1 composer dump-autoload --dev --no-scripts --no-interaction --quiet"
            execution.record(execution.run_unrecorded(f"! command -v composer > /dev/null || {dump}").output)
        return execution.exists(self.project.rooted(f"{vendor}/autoload.php"))


def _located(execution: Execution, test: Case) -> Case:
    """The selector names the method, with all the rows of its data provider."""
    method = re.match(r"[\w.]+::\w+", test.id)
    file = execution.tree_path(test.file or "")
    selector = method[0].replace(".", "\\") if method else ""
    return replace(test, file=file if file and execution.exists(file) else None, selector=selector)


def _filter(execution: Execution) -> list[str]:
    """The options that select tests. None, so that all run, if a selected one has no name to go by."""
    names = [re.escape(case.selector) for case in execution.selection.cases]
    for file in filter(execution.exists, execution.selection.files):
        classes = re.findall(r"(?i)\bclass\s+(\w+)", read_text(execution.dirs.tree, file))
        names += [rf"{name}::\w+" for name in classes] or [""]
    return ["--filter", rf"/\b({'|'.join(dict.fromkeys(names))})\b/"] if names and all(names) else []
