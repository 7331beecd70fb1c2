"""Runs one set-up command in the sandbox, and says why it failed. No later command sees the registries' logins."""

import os
import re
import stat
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from bot.config.settings import Settings
from bot.core import toolchains
from bot.core.errors import DiskFull, SetupError, Stopped
from bot.core.markdown import printable
from bot.core.sandbox_dirs import SandboxDirs
from bot.core.scripts import has_several_lines, stopping_at_failure
from bot.core.secrets import Secrets
from bot.languages import LAYOUTS
from bot.languages.installer import InstallMethod, in_folder
from bot.languages.installs import Install
from bot.sandbox import Finished, Sandbox
from bot.sandbox.registries import RegistryAccess, full_access, public_access
from bot.suites.execution import read_text
from bot.workspace import PathError, read_inside, write_inside
from bot.workspace.mirror import mode_of, scan

LONGEST_SETUP = 1800
_ONLY_SLOW = "If it is only slow, raise `budget.minutes`, or install in a workflow step before Miracle's."
_USUAL_REMEDY = "Make it work in a fresh checkout, or remove the setting."
_READ_ONLY_REMEDY = " ".join(
    ["It can write only to the checkout and to HOME.", *filter(None, (layout.setup_advice for layout in LAYOUTS))]
)
_OWN_COMMAND = "Put the command that installs the project in `setup`, in .github/miracle.yml."
_NO_TOOLCHAIN = 97
_OUTPUT_TAIL = 2000
_LARGEST_FILE = 2**31
# A regex for how a build says that it lacks a program, a header or a library.
_LACKS = re.compile(
    r"fatal error: ([\w./+-]+): No such file|(\w+_config)(?: executable)?:? not found|cannot find -l([\w+-]+)"
    r"|Could NOT find (\w+) \(missing"
    r"|Package '?([\w.+-]+)'?(?:, required by .*,| was) not found|(?:command|execute|linker) [`']([\w+-]+)[`'].*"
    r"(?:No such file|not found)|(lib[\w.+-]+): cannot open shared object|\b([\w.+-]+): (?:command )?not found"
)
_REGISTRY_FAULTS = {
    r"\bE?40[13]\b|Unauthorized|User for \S+:": "The registry refused the login. Check the token in its settings.",
    r"ENOTFOUND|EAI_AGAIN|ECONNREFUSED|(?i:resolve host|name resolution|name or service not known|dns error)"
    r"|no such host|Unknown ?[hH]ost|Connection refused": (
        "A registry or a download cannot be reached. Check the network, the proxy and the registry's address."
    ),
    r"(?i)certificate.{1,20}(fail|invalid)|self.signed cert|UnknownIssuer": (
        "A registry's certificate is not trusted. Name your authority in SSL_CERT_FILE and NODE_EXTRA_CA_CERTS."
    ),
    r"\bE404\b| - 404\b|404 Not Found|from versions: none": (
        "The registry lacks a package. Check its name, and that your own registry is set."
    ),
}


class SetupFailed(SetupError):
    def __init__(self, what: str, ending: str, output: str, remedy: str, *, is_final: bool = False) -> None:
        """`is_final` says that no other command would do better."""
        self.what, self.ending, self.output, self.is_final = what, ending, output, is_final
        tail = f" Its output ends:\n{printable(output).strip()[-_OUTPUT_TAIL:]}" if output.strip() else ""
        super().__init__(f"{what} {ending}. {remedy}{tail}")

    @property
    def lacks_program(self) -> bool:
        """Whether the cause lies in this machine's toolchains."""
        return self.ending.startswith("needs") or self.ending == "exited 127"


class BuildFailed(SetupFailed):
    """The project's own code does not build. Unlike a failed install, that is a fact about the tree."""


@dataclass(frozen=True)
class SetupShell:
    sandbox: Sandbox
    settings: Settings
    checkout: Path
    report: Callable[[str], None] = lambda message: None
    patch_files: Collection[str] = ()  # Files of the checkout that are not the user's settings.
    longest: float = LONGEST_SETUP  # Seconds.

    @property
    def seconds(self) -> float:
        return min(self.longest, self.settings.budget.minutes * 60)

    def run_setting(self, dirs: SandboxDirs, *, trusted: bool) -> None:
        command = self.settings.setup_command
        self.report(f"Running setup: {command}")
        script = stopping_at_failure(command) if has_several_lines(command) else command
        if (finished := self.run(script, dirs, trusted=trusted)).exit_code:
            remedy = _READ_ONLY_REMEDY if "Read-only file system" in finished.output else _USUAL_REMEDY
            raise self.failure(f"The `setup` command `{command}`", finished, remedy)

    def install(self, install: Install, method: InstallMethod, dirs: SandboxDirs, *, trusted: bool) -> None:
        installer, shown = install.installer, in_folder(install.directory, method.command)
        self.report(f"Installing in the sandbox: {shown}")
        lines = [f"command -v {program} >/dev/null || exit {_NO_TOOLCHAIN}" for program in installer.programs]
        if folder := installer.folder:  # A link leads to packages of the user's, which are not Miracle's to change.
            lines.append(f"[ ! -L {folder} ] || {{ rm {folder} && hash -r; }}")
        lines += [installer.clear] if self.settings.setup == "auto" else []
        script = "\n".join([*lines, "{", method.preamble or ":", f"}} && {method.command}"])
        finished = self.run(script, dirs, trusted=trusted, directory=install.directory, keeps_caches=False)
        if not finished.exit_code:
            return
        what, toolchain = f"The install `{shown}`", installer.toolchain
        step = f"Install it here, or add a workflow step before Miracle's: `{installer.workflow_step(install.project)}`"
        if finished.exit_code == _NO_TOOLCHAIN and not finished.output.strip():
            raise SetupFailed(what, f"needs {toolchain}, which is missing", "", step, is_final=True)
        if re.search(installer.wrong_toolchain, finished.output):
            raise SetupFailed(what, f"needs another release of {toolchain}", finished.output, step)
        raise self.failure(what, finished, f"{_OWN_COMMAND} Or it may need another release of {toolchain}. {step}")

    def build(self, command: str, dirs: SandboxDirs) -> None:
        """Offline, so a patch's build is trusted no further than its tests."""
        self.report(f"Building: {command}")
        if (finished := self.sandbox.run(command, dirs, timeout=self.seconds)).exit_code:
            raise BuildFailed(f"The build `{command}`", f"exited {finished.exit_code}", finished.output, _OWN_COMMAND)

    def run(
        self, command: str, dirs: SandboxDirs, *, trusted: bool, directory: str = ".", keeps_caches: bool = True
    ) -> Finished:
        """Run a command with the network. Only `trusted` files, those of the base, get the logins."""
        public = public_access(os.environ)
        access = self._access(dirs, directory) if trusted else public
        exchange = self.sandbox.inside(dirs).exchange
        caches = {} if keeps_caches else {name: str(exchange / name) for name in toolchains.INSTALL_CACHE_VARIABLES}
        named = {entry.partition("=")[0] for entry in self.settings.sandbox.env}
        env = {name: value for name, value in {**access.variables, **caches}.items() if name not in named}
        for path, text in access.files.items():
            write_inside(dirs.home, path, text.encode())
        try:
            finished = self.sandbox.run(command, dirs, timeout=self.seconds, directory=directory, env=env, network=True)
        except DiskFull as full:
            output = access.secrets.redact(full.output)
            raise SetupFailed("The install", "filled the disk", output, str(full), is_final=True) from None
        except Stopped as stopped:
            if not trusted:
                raise
            output = access.secrets.redact(stopped.output)
            raise SetupFailed("The install", "used up the run's time", output, _ONLY_SLOW, is_final=True) from None
        _withdraw(access, public, dirs)
        return replace(finished, output=access.secrets.redact(finished.output))

    def failure(self, what: str, finished: Finished, remedy: str) -> SetupFailed:
        """The error for a command that failed. `remedy` is for a cause that its output does not show."""
        if finished.timed_out:
            return SetupFailed(what, f"took over {self.seconds:g} s", finished.output, _ONLY_SLOW, is_final=True)
        tail = finished.output[-10 * _OUTPUT_TAIL :]
        faults = (advice for pattern, advice in _REGISTRY_FAULTS.items() if re.search(pattern, tail))
        remedy = _lacking_package(tail) or next(faults, remedy)
        return SetupFailed(what, f"exited {finished.exit_code}", finished.output, remedy)

    def _access(self, dirs: SandboxDirs, directory: str) -> RegistryAccess:
        """The checkout's own settings count, since an untracked or edited one is left out of the copy."""
        files = {}
        for name in toolchains.PROJECT_REGISTRY_FILES:
            path = os.path.normpath(f"{directory}/{name}")
            files[name] = read_text(dirs.tree if path in self.patch_files else self.checkout, path)
        return full_access(os.environ, files)


def _lacking_package(output: str) -> str | None:
    if not (found := _LACKS.findall(output)):
        return None
    name = "".join(found[0])
    known = (
        package or name
        for pattern, package in toolchains.UBUNTU_PACKAGES.items()
        if re.fullmatch(pattern, name, re.IGNORECASE)
    )
    step = f"`- run: sudo apt-get install --yes {next(known, 'PACKAGE')}`"
    return f"It needs `{name}`, which is not on this machine. Add a workflow step before Miracle's: {step}."


def _withdraw(access: RegistryAccess, public: RegistryAccess, dirs: SandboxDirs) -> None:
    """Take the logins out of the copy: from the files that gave them, and from any that the install wrote them to."""
    for path, text in access.files.items():
        if read_text(dirs.home, path) == text:
            write_inside(dirs.home, path, public.files.get(path, "{}" if path.endswith(".json") else "").encode())
    for root in (dirs.home, dirs.tree) if access.secrets else ():
        _mask(root, access.secrets)


def _mask(root: Path, secrets: Secrets) -> None:
    for path, recorded in scan(root, lambda *_: True).items():
        with suppress(PathError):
            content = read_inside(root, path, _LARGEST_FILE) if stat.S_ISREG(mode_of(recorded)) else None
            if content and secrets.occur_in(content):
                write_inside(root, path, secrets.overwrite(content))
