"""Go modules."""

import posixpath
import re
from collections.abc import Mapping
from typing import ClassVar

from bot.languages.ecosystem import Declared, Ecosystem, Scaffold
from bot.languages.installer import Installer, InstallMethod, SetupAction
from bot.suites.project import Project

_IMPORT = re.compile(r'^(?:import|\t)[\w. ]*"(\w[\w./-]*)"$', re.MULTILINE | re.ASCII)


def _go_mod(text: str) -> Declared:
    block = ""
    for line in text.splitlines():
        words = line.partition("//")[0].replace('"', "").replace("(", " (").split()
        if words[-1:] in (["("], [")"]):
            block = words[0] if words[-1] == "(" else ""
            continue
        match [block, *words] if block else words:
            case ["require", module, _]:
                yield module, ""
            case ["replace", module, *_, "=>", other, _]:
                yield module, "" if other == module else other


def _init_command(name: str, code: Mapping[str, str]) -> str:
    """Name the module as the code imports it. Standard packages have no dot in their first part."""
    folders = [f"/{folder}" for path in code if (folder := posixpath.dirname(path))]
    imported = (path for text in code.values() for path in _IMPORT.findall(text) if "." in path.split("/")[0])
    modules = (path.removesuffix(folder) for path in imported for folder in folders if path.endswith(folder))
    return f"go mod init {next(modules, f'example/{name}')}"


class GoInstaller(Installer):
    name = "go"
    files = ("go.mod", "go.work")
    toolchain, programs = "Go", ("go",)
    action = SetupAction("actions/setup-go", "44694675825211faa026b3c33043df3e48a5fa00", "v6.0.0", "go-version")
    missing_dependency = r"GOPROXY=off|missing go\.sum entry"
    wrong_toolchain = r"requires go >=|toolchain not available|download go1"
    test_commands = r"\bgo test\b|gotestsum"

    def methods(self, project: Project) -> list[InstallMethod]:
        return [InstallMethod("go mod download", "go mod download all")]

    def probe(self, project: Project) -> str:
        needs_more = project.has("go.work") or any(_go_mod(project.read("go.mod")))
        return "go list -deps -test ./... >/dev/null" if needs_more else "go list -m >/dev/null"

    def action_inputs(self, project: Project) -> dict[str, str]:
        return {"go-version-file": project.rooted("go.work" if project.has("go.work") else "go.mod")}


class GoEcosystem(Ecosystem):
    name = "Go"
    project_files = ("go.mod",)
    locks = ("go.sum",)
    download_commands: ClassVar = {"go": ("get", "install *@*", "mod download", "mod tidy")}
    dependency_readers: ClassVar = {r"go\.mod": _go_mod}
    checkers: ClassVar = {r"go build( .*)?": "build", r"(go vet|staticcheck|golangci-lint run)( .*)?": "lint"}
    installers = (GoInstaller(),)
    formatter = "go fmt ./..."
    scaffold = Scaffold(
        title="Go",
        advice="go.mod, for the module example/{name}.",
        mention=r"Go|(?i:golang|in go)",
        suffixes=(".go",),
        manifests=("go.mod",),
        programs=("go",),
        ignored=("/*.test", "/coverage.out"),
        init_tools=r"go +mod",
        project_paths=r".*\.go",
        manifest=_init_command,
        runs_init=True,
    )
