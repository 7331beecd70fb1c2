"""What jest, vitest, mocha and `node --test` have in common: the package, its script and its files."""

import posixpath
import re
from dataclasses import replace
from functools import cached_property
from pathlib import PurePosixPath
from shlex import quote

from bot.core import shell
from bot.core.sandbox_dirs import SandboxDirs
from bot.languages.javascript.scripts import Invocation, default_invocation, find_invocation, manifest
from bot.languages.javascript.tools import TOOLS
from bot.suites.call import Call, read_text
from bot.suites.canary import Seed
from bot.suites.cases import NoEvidence
from bot.suites.coverage import lcov, uncovered
from bot.suites.project import Project, Reader, dig
from bot.suites.protocol import Canary, Case
from bot.suites.runner import Runner, named

_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_TEST_NAME = re.compile(r"(^|[./])(test|spec)\.[cm]?[jt]sx?$|(^|/)__tests__/")
_TEST_PLACE = re.compile(r"(^|/)(test/|test-[^/]*$)|[-_]test\.[cm]?[jt]s$")
_SUPPORT = frozenset({"node_modules", "fixtures", "__fixtures__", "helpers", "support", "__mocks__"})
_IMPORTED = re.compile(r"""(?:from|require\(|import\()\s*["'](\.[^"']*)""")
_BUILD_FOLDER = re.compile(r"(^|/)(dist|build|lib|out)(/|$)")
_METERS = ("c8", "nyc")


def invocation_of(read: Reader, given: str | None = None) -> Invocation | None:
    package = manifest(read("package.json"))
    return find_invocation(package, given) if given else find_invocation(package) or default_invocation(package)


class JavaScriptRunner(Runner):
    configuration = (
        *("jest.config.*", "vitest.config.*", "vitest.workspace.*"),
        *(".mocharc", ".mocharc.*", "mocha.opts", ".nycrc*", ".c8rc*", "node.config.json"),
    )
    dependencies = (
        *("package.json", "package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml", "bun.lock*"),
        *("pnpm-workspace.yaml", "patches/*.patch", "binding.gyp", "*.cc", "*.cpp", "*.c", "*.h", "*.rs"),
    )

    @cached_property
    def _base(self) -> Invocation:
        return invocation_of(self.project.read, self.given) or Invocation("node", ("node",), ("--test",))

    @cached_property
    def _has_script(self) -> bool:
        return not self.given and bool(find_invocation(manifest(self.project.read("package.json"))))

    @property
    def name(self) -> str:
        return self._base.runner

    @property
    def command(self) -> str:
        return str(self._base)

    def collects(self, path: str) -> bool:
        local = self.project.local(path)
        if not local or not _SCRIPT.search(local) or not _SUPPORT.isdisjoint(local.split("/")):
            return False
        return bool(_TEST_NAME.search(local) or (self.name in ("mocha", "node") and _TEST_PLACE.search(local)))

    def configures(self, path: str) -> bool:
        words = (shell.unquoted(word).rpartition("=")[2] for word in self._base.arguments)
        given = {self.project.rooted(word) for word in words if word}
        is_shared = self.name == "vitest" and named(path, ["vite.config.*"])
        return super().configures(path) or is_shared or (path in given and not self.collects(path))

    def needs_setup(self, path: str) -> bool:
        if not {"test", "tests", "__tests__", "examples"}.isdisjoint(path.split("/")):
            return False
        is_compiled = named(path, ("*.ts", "*.tsx", "*.mts", "*.cts", "src/*.js")) and not self.collects(path)
        return super().needs_setup(path) or (is_compiled and not self._base.builds and self._tests_use_a_build)

    def write_canary(self, seed: Seed, dirs: SandboxDirs, sibling: str | None) -> Canary | None:
        model = read_text(dirs, sibling) if sibling else ""
        is_module = dig(manifest(self.project.read("package.json")), "type") == "module"
        imports = bool(re.search(r"^import\b", model, re.MULTILINE)) or (is_module and "require(" not in model)
        title = " ".join(seed.words)
        function = "test" if re.search(r"^\s*test\(", model, re.MULTILINE) else "it"
        body = _failing_test(self.name, imports, function, title, f"{seed.left} + {seed.right}", seed.wrong)
        paths = seed.beside(sibling or self.project.rooted("test/index.test.js"))
        return next((Canary(title, {path: body.encode()}) for path in paths if self.collects(path)), None)

    def prepare(self, call: Call) -> str:
        directory = PurePosixPath(self.project.settings.directory)
        folders = (call.inside.tree / folder / "node_modules/.bin" for folder in (directory, *directory.parents))
        return f'export PATH={quote(":".join(map(str, folders)))}:"$PATH"\n'

    def execute(self, call: Call) -> list[Case]:
        # The tree's own script, as its CI would run it.
        invocation = invocation_of(call.read, self.given)
        if invocation is None or (self._has_script and not find_invocation(manifest(call.read("package.json")))):
            raise NoEvidence("The `test` script in package.json no longer calls a known runner. Set `test.command`.")
        call.command = str(invocation)
        for build in invocation.builds:
            call.shell(self.prepare(call) + build)
        tool = TOOLS[invocation.runner]
        words = tool.words(call, _metered(call, invocation), self.collects)
        call.shell(self.prepare(call) + " ".join(words))
        cases = tool.read(call)
        if call.cover:
            call.uncovered = uncovered(call, lcov(call.get_text("coverage/lcov.info")))
        return cases

    @cached_property
    def _tests_use_a_build(self) -> bool:
        """Whether the tests import a folder of compiled code that the repository does not hold."""
        project = self.project
        tests = sorted(filter(self.collects, project.paths))[:200]
        main = project.rooted(str(dig(manifest(project.read("package.json")), "main") or "index.js"))
        for path, content in project.workspace.read_many(project.tree, tests):
            for target in _IMPORTED.findall(content.decode(errors="replace")):
                imported = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
                if _is_built(project, main if imported == project.settings.directory else imported):
                    return True
        return False


def _is_built(project: Project, path: str) -> bool:
    found = _BUILD_FOLDER.search(path)
    folder = f"{path[: found.end(2)]}/" if found else ""
    return bool(folder) and not any(tracked.startswith(folder) for tracked in project.paths)


def _metered(call: Call, invocation: Invocation) -> Invocation:
    """A coverage tool around the runner would hold a part of the suite to the threshold for all of it."""
    *wrappers, runner = invocation.program
    meter = next((index for index, word in enumerate(wrappers) if shell.program(word) in _METERS), None)
    if meter is None or not (call.selection or call.cover):
        return invocation
    report = ["--check-coverage=false", "--reporter=lcovonly", f"--report-dir={quote(call.scratch('coverage'))}"]
    return replace(invocation, program=(*wrappers[: meter + 1], *report, runner))


def _failing_test(runner: str, imports: bool, function: str, title: str, actual: str, expected: int) -> str:
    def load(names: str, module: str) -> str:
        return f'import {names} from "{module}";\n' if imports else f'const {names} = require("{module}");\n'

    if runner in ("jest", "vitest"):
        header = f'import {{ expect, {function} }} from "vitest";\n' if runner == "vitest" else ""
        check = f"expect({actual}).toBe({expected})"
    else:
        header = load("assert", "assert") + (load(f"{{ {function} }}", "node:test") if runner == "node" else "")
        check = f"assert.strictEqual({actual}, {expected})"
    return f'{header}\n{function}("{title}", () => {{\n  {check};\n}});\n'.lstrip()
