"""Maven and Gradle, read from the report files that they write anyway."""

import posixpath
import re
from abc import abstractmethod
from pathlib import PurePosixPath
from shlex import quote

from bot.core.sandbox_dirs import SandboxDirs
from bot.suites.call import Call, read_text
from bot.suites.canary import Seed
from bot.suites.cases import NoEvidence, load_errors
from bot.suites.protocol import Canary, Case
from bot.suites.reports import cases_from, fresh_reports, remove_reports
from bot.suites.runner import Runner

_TEST_SOURCE = re.compile(r"(^|/)src/test/.*/(Test\w*|\w*(Tests?|TestCase|Spec))\.(java|kt|groovy|scala)$")
_FRAMEWORKS = ("org.junit.jupiter.api.Test", "org.testng.annotations.Test", "kotlin.test.Test", "org.junit.Test")


class _JvmRunner(Runner):
    reports: str
    not_compiled: re.Pattern[str]
    cut_short: re.Pattern[str]

    @abstractmethod
    def arguments(self, call: Call, classes: list[str]) -> str: ...

    def collects(self, path: str) -> bool:
        return bool(_TEST_SOURCE.search(self.project.local(path) or ""))

    def write_canary(self, seed: Seed, dirs: SandboxDirs, sibling: str | None) -> Canary | None:
        model = read_text(dirs, sibling) if sibling else ""
        framework = next((name for name in _FRAMEWORKS if name.removesuffix("Test") in model), None)
        if not (sibling and framework and sibling.endswith((".java", ".kt"))):
            return None
        path = PurePosixPath(sibling).with_stem(f"{seed.camel}Test")
        package = "".join(re.findall(r"^package .*\n", model, re.MULTILINE)[:1])
        method, wrong = seed.camel[0].lower() + seed.camel[1:], f"{seed.left} + {seed.right} != {seed.wrong}"
        if path.suffix == ".kt":
            code = f"class {path.stem} {{\n    @Test\n    fun {method}() {{\n        if ({wrong}) throw"
        else:
            code = (
                f"public class {path.stem} {{\n    @Test\n    public void {method}() {{\n        if ({wrong}) throw new"
            )
        body = f'{package}\nimport {framework};\n\n{code} AssertionError("expected {seed.wrong}");\n    }}\n}}\n'
        return Canary(seed.camel, {str(path): body.encode()})

    def execute(self, call: Call) -> list[Case]:
        patterns = [self.project.rooted(self.reports)]
        classes = [PurePosixPath(file).stem for file in call.selected_files() or ()]
        lines = remove_reports(call, patterns) + self.prepare(call)
        output = call.shell(f"{lines}{self.command} {self.arguments(call, classes)}").output
        cases = cases_from(call, fresh_reports(call, patterns))
        if self.cut_short.search(output):
            raise NoEvidence("The test process ended before it had reported on all of its tests.")
        if self.not_compiled.search(output):
            built = {_module(case.file) for case in cases if case.file}
            files = [file for file in call.files if self.collects(file) and _module(file) not in built]
            cases += load_errors(files, output)
        if call.exit_code and not cases:
            raise call.no_report()
        call.note_failures(cases)
        return cases


def _module(file: str) -> str:
    return file.partition("src/test/")[0]


class MavenRunner(_JvmRunner):
    name = "maven"
    configuration = (".mvn/maven.config", ".mvn/jvm.config", "junit-platform.properties", "testng.xml")
    reports = "**/target/surefire-reports/TEST-*.xml"
    not_compiled = re.compile(r"COMPILATION ERROR|Compilation failure")
    cut_short = re.compile(r"forked VM terminated without|There was a timeout")

    @property
    def command(self) -> str:
        return self.given or "mvn test"

    def prepare(self, call: Call) -> str:
        """Maven goes by file times, and keeps running the class of a test whose source is gone."""
        modules = [posixpath.dirname(file) for file in call.files if posixpath.basename(file) == "pom.xml"]
        stale = [
            call.inside.tree / module / "target" / name for module in modules for name in ("classes", "test-classes")
        ]
        wrapper = 'command -v mvn > /dev/null || [ ! -f mvnw ] || mvn() { sh ./mvnw "$@"; }\n'
        return f"rm -rf {' '.join(quote(str(folder)) for folder in stale)}\n{wrapper}"

    def arguments(self, call: Call, classes: list[str]) -> str:
        options = ["maven.test.failure.ignore=true", "surefire.skipAfterFailureCount=0"]
        if classes:
            options += [f"test={','.join(f'{name}*' for name in classes)}", "jacoco.skip=true"]
            options += ["failIfNoTests=false", "surefire.failIfNoSpecifiedTests=false"]
        return "--batch-mode --offline --fail-at-end " + " ".join(quote(f"-D{option}") for option in options)


class GradleRunner(_JvmRunner):
    name = "gradle"
    configuration = ("junit-platform.properties", "testng.xml")
    reports = "**/build/test-results/**/TEST-*.xml"
    not_compiled = re.compile(r"Execution failed for task '[^']*:compile\w*'")
    cut_short = re.compile(r"Gradle Test Executor \d+' finished with non-zero|Could not complete execution for")

    @property
    def command(self) -> str:
        return self.given or "gradle test"

    def prepare(self, call: Call) -> str:
        """The wrapper works only where `setup` has let it download its Gradle."""
        ready = '[ -d "$HOME/.gradle/wrapper/dists" ] || ! command -v gradle > /dev/null'
        return f'if [ -f gradlew ] && {{ {ready}; }}; then gradle() {{ sh ./gradlew "$@"; }}; fi\n'

    def arguments(self, call: Call, classes: list[str]) -> str:
        call.lend("keep_going.gradle")
        selection = quote(f"-Dmiracle.classes={','.join(classes)}")
        return f"--offline --no-daemon --continue --init-script {quote(call.scratch('keep_going.gradle'))} {selection}"
