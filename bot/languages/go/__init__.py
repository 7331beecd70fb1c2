"""Go."""

import re

from bot.languages.go.ecosystem import GoEcosystem
from bot.languages.go.runner import GoRunner
from bot.languages.go.syntax import GoSyntax
from bot.languages.hints import SearchHints
from bot.languages.integrity import TreeIntegrity
from bot.languages.layout import Layout

_FOR_ONE_PLATFORM = re.compile(r"_(windows|darwin|\w+bsd|solaris|plan9|js|wasm|arm(64)?|386|s390x)_test\.go$")


class GoLayout(Layout):
    import_line = r'^[[:space:]]*([[:alnum:]_.]+ )?"[^" ]+"[[:space:]]*$'  # A line of an import block.
    setup_functions = "(?i:TestMain|init$)"
    swallows_error = r"[{;=]recover\(\);?\}|_=err\b|if err!=nil\{(return nil)?\}"
    suppresses_check = r"// ?(nolint|lint:ignore).*"
    reads_file = "ReadFile"
    assertion_words = "t|(fail|fatal|error)f?"

    folder_is_package = True
    tests_beside_source = True

    def is_conditional(self, path: str, text: str) -> bool:
        return "//go:build" in text or bool(_FOR_ONE_PLATFORM.search(path))

    def is_placeholder(self, name: str, source: str) -> bool | None:
        return False if name.startswith("Example") else None  # Go checks what an example prints.


class Go:
    name = "go"
    suffixes = (".go",)
    layout = GoLayout()
    syntax = GoSyntax()
    integrity = TreeIntegrity(syntax.grammar, "gofmt -e {} > /dev/null")
    ecosystem = GoEcosystem()
    runners = (GoRunner,)
    hints = SearchHints(vendored=r"\.pb\.go$", unreadable=r"\.sum$", test_marker="func Test")
