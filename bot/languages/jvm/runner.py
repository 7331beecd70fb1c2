"""Runs Maven and Gradle, and reads the JUnit files that they write."""

import posixpath
import re
from abc import abstractmethod
from pathlib import Path, PurePosixPath
from shlex import join, quote

from bot.core.sandbox_dirs import SandboxDirs
from bot.suites.cases import NoEvidence, load_errors
from bot.suites.execution import Execution, read_text
from bot.suites.project import Project
from bot.suites.reports import cases_from, remove_reports, tree_reports
from bot.suites.runner import Canary, CanaryValues, Results, SuiteRunner

_TEST_SOURCE = re.compile(r"(^|/)src/test/.*/(Test\w*|\w*(Tests?|TestCase|Spec))\.(java|kt|groovy|scala)$")
_INIT_SCRIPT = Path(__file__).with_name("helpers") / "keep_going.gradle"
_FRAMEWORKS = ("org.junit.jupiter.api.Test", "org.testng.annotations.Test", "kotlin.test.Test", "org.junit.Test")
# The project's wrapper beats the tool on PATH, if it can start offline.
# It locks its downloads, so those of the host, which are read-only, are linked into HOME.
_WRAPPER = """\
if [ -f {tool}w ]; then
  own="$HOME/{home}/wrapper/dists"
  if [ -n "${downloads}" ]; then
    mkdir -p "$own" && cp -rsn "${downloads}/." "$own" && find "$own" -name '*.lck' -delete
  fi
  if ! command -v {tool} > /dev/null || sh ./{tool}w --version > /dev/null 2>&1; then
    {tool}() {{ sh ./{tool}w "$@"; }}
  fi
fi
"""


class _JvmRunner(SuiteRunner):
    module_suffixes = (".java", ".kt", ".groovy", ".scala")
    reports: str  # A pattern for the JUnit files.
    not_compiled: re.Pattern[str]  # This and the next are searched for in the output.
    cut_short: re.Pattern[str]

    @abstractmethod
    def arguments(self, execution: Execution, classes: list[str]) -> str:
        """Return the options that run these test classes, or all of them, and go on after a failure."""

    def runs_nested(self, nested: Project) -> bool:
        return not nested.has("settings.gradle", "settings.gradle.kts")

    def collects(self, path: str) -> bool:
        return bool(_TEST_SOURCE.search(self.project.local(path) or ""))

    def write_canary(self, values: CanaryValues, dirs: SandboxDirs, sibling: str | None) -> Canary | None:
        model = read_text(dirs.tree, sibling) if sibling else ""
        framework = next((name for name in _FRAMEWORKS if name.removesuffix("Test") in model), None)
        if not (sibling and framework and sibling.endswith((".java", ".kt"))):
            return None
        path = PurePosixPath(sibling).with_stem(f"{values.camel}Test")
        package = "".join(re.findall(r"^package .*\n", model, re.MULTILINE)[:1])
        method, wrong = values.camel[0].lower() + values.camel[1:], f"{values.left} + {values.right} != {values.wrong}"
        public, function, new = ("", "fun", "") if path.suffix == ".kt" else ("public ", "public void", "new ")
        body = (
            f"{package}\nimport {framework};\n\n{public}class {path.stem} {{\n    @Test\n    {function} {method}() {{\n"
            f'        if ({wrong}) throw {new}AssertionError("expected {values.wrong}");\n    }}\n}}\n'
        )
        return Canary(values.camel, {str(path): body.encode()})

    def execute(self, execution: Execution) -> Results:
        patterns = [self.project.rooted(self.reports)]
        classes = [PurePosixPath(file).stem for file in execution.selected_files() or ()]
        lines = remove_reports(execution, patterns) + self.prepare(execution)
        output = execution.run(f"{lines}{self.command} {self.arguments(execution, classes)}").output
        cases = cases_from(execution, tree_reports(execution, patterns), [type(self)])
        if self.cut_short.search(output):
            raise NoEvidence("The test process ended before it had reported on all of its tests.")
        if self.not_compiled.search(output):
            built = {_module(case.file) for case in cases if case.file}
            files = [file for file in execution.files if self.collects(file) and _module(file) not in built]
            cases += load_errors(files, output)
        if execution.exit_code and not cases:
            raise execution.no_report()
        execution.record_failures(cases)
        return Results(cases)


def _module(file: str) -> str:
    return file.partition("src/test/")[0]


class MavenRunner(_JvmRunner):
    name = "maven"
    project_files = ("pom.xml",)
    source_suffixes = (".java", ".kt", ".scala")
    programs = r"mvnw?"
    plain_command = r"(?:mvn|\./mvnw) .*"
    default_command = "mvn test"
    config_files = (".mvn/maven.config", ".mvn/jvm.config", "junit-platform.properties", "testng.xml")
    reports = "**/target/surefire-reports/TEST-*.xml"
    not_compiled = re.compile(r"COMPILATION ERROR|Compilation failure")
    cut_short = re.compile(r"forked VM terminated without|There was a timeout")

    def prepare(self, execution: Execution) -> str:
        """Delete old classes. Maven compares file times, and would run the class of a test whose source is gone."""
        modules = [posixpath.dirname(file) for file in execution.files if posixpath.basename(file) == "pom.xml"]
        targets = [execution.inside.tree / module / "target" for module in modules]
        stale = [str(target / name) for target in targets for name in ("classes", "test-classes")]
        return f"rm -rf {join(stale)}\n" + _WRAPPER.format(tool="mvn", home=".m2", downloads="MAVEN_WRAPPER_DOWNLOADS")

    def arguments(self, execution: Execution, classes: list[str]) -> str:
        options = ["maven.test.failure.ignore=true", "surefire.skipAfterFailureCount=0"]
        if classes:
            options += [f"test={','.join(f'{name}*' for name in classes)}", "jacoco.skip=true"]
            options += ["failIfNoTests=false", "surefire.failIfNoSpecifiedTests=false"]
        return "--batch-mode --offline --fail-at-end " + join(f"-D{option}" for option in options)


class GradleRunner(_JvmRunner):
    name = "gradle"
    project_files = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
    source_suffixes = (".java", ".kt", ".groovy")
    programs = r"gradlew?"
    plain_command = r"(?:gradle|\./gradlew) .*"
    default_command = "gradle test"
    config_files = ("junit-platform.properties", "testng.xml")
    reports = "**/build/test-results/**/TEST-*.xml"
    not_compiled = re.compile(r"Execution failed for task '[^']*:compile\w*'")
    cut_short = re.compile(r"Gradle Test Executor \d+' finished with non-zero|Could not complete execution for")

    def prepare(self, execution: Execution) -> str:
        return _WRAPPER.format(tool="gradle", home=".gradle", downloads="GRADLE_WRAPPER_DOWNLOADS")

    def arguments(self, execution: Execution, classes: list[str]) -> str:
        execution.add_helpers(_INIT_SCRIPT)
        selection = quote(f"-Dmiracle.classes={','.join(classes)}")
        script = quote(execution.scratch(_INIT_SCRIPT.name))
        return f"--offline --no-daemon --continue --init-script {script} {selection}"
