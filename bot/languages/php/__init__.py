"""PHP. It has no parser here, so its test files are compared as data."""

from bot.languages.hints import SearchHints
from bot.languages.integrity import Integrity
from bot.languages.layout import Layout
from bot.languages.php.ecosystem import PhpEcosystem
from bot.languages.php.runner import PhpUnitRunner
from bot.syntax import Syntax


class PhpLayout(Layout):
    test_names = r"[a-z]Tests?\.\w+$"
    config_files = r"phpunit(\.xml|\.xml\.dist|\.dist\.xml)"
    imports_show_users = False  # The autoloader finds a class that no line imports.


class PhpIntegrity(Integrity):
    tool = "php -d display_errors=1 -d log_errors=0 -l {} || exit 1"  # Its own exit code is 255.
    tool_error = r"(?:Parse|Fatal) error: +(?P<message>.+) in .+ on line (?P<line>\d+)"

    def is_doubtful(self, path: str, content: bytes) -> bool:
        return True


class Php:
    name = "php"
    suffixes = (".php",)
    layout = PhpLayout()
    syntax = Syntax()
    integrity = PhpIntegrity()
    ecosystem = PhpEcosystem()
    runners = (PhpUnitRunner,)
    hints = SearchHints(constructor="__construct", test_marker=r"function test|@test\b|#\[Test\]")
