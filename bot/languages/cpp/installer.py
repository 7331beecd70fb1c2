"""Installs a CMake project: it is configured once with the network, which fetches what it downloads."""

from shlex import join

from bot.languages.cpp.build import DOWNLOADS, download_digest
from bot.languages.cpp.cmake import options_for_tests
from bot.languages.installer import Installer, InstallMethod, Missing
from bot.suites.project import Project


class CMakeInstaller(Installer):
    name = "cmake"
    files = ()
    toolchain, programs = "CMake and a compiler", ("cmake", "make", "cc")
    system_packages = "cmake build-essential"
    missing_dependency = "No such file or directory"
    wrong_toolchain = r"CMake [\d.]+ or higher is required|Compatibility with CMake < [\d.]+ has been removed"
    test_commands = r"\bctest\b|\bcmake\b"

    def root(self, suite: Project) -> Project:
        return suite

    def methods(self, project: Project) -> list[InstallMethod]:
        options = join(options_for_tests(project.read("CMakeLists.txt")))
        configure = f'cmake -S . -B "$(mktemp -d)" -Wno-dev {options}'
        if digest := download_digest(project.local_paths, project.read):
            configure += f' "-DFETCHCONTENT_BASE_DIR={DOWNLOADS}" && mkdir -p "{DOWNLOADS}/{digest}"'
        return [InstallMethod(configure)]

    def probe(self, project: Project) -> str | Missing:
        needs_more = "REQUIRED" in project.read("CMakeLists.txt") or download_digest(project.local_paths, project.read)
        return Missing.UNKNOWN if needs_more else "command -v cmake && command -v make && command -v cc"
