"""C and C++, built with CMake. They have no parser here, so their test files are compared as data."""

from bot.languages.cpp.installer import CMakeInstaller
from bot.languages.cpp.runner import CTestRunner
from bot.languages.ecosystem import Ecosystem
from bot.languages.hints import SearchHints
from bot.languages.integrity import Integrity
from bot.languages.layout import Layout
from bot.syntax import Syntax


class CppEcosystem(Ecosystem):
    installers = (CMakeInstaller(),)


class Cpp:
    name = "cpp"
    suffixes = ()  # Projects in other languages hold such files too. Only the runner treats them as its own.
    layout = Layout()
    syntax = Syntax()
    integrity = Integrity()
    ecosystem = CppEcosystem()
    runners = (CTestRunner,)
    hints = SearchHints(more_suffixes=(".c", ".h", ".cc", ".cpp", ".hpp", ".cxx"))
