"""Rust."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath

from bot.languages.hints import SearchHints
from bot.languages.integrity import TreeIntegrity
from bot.languages.layout import Layout
from bot.languages.rust.ecosystem import RustEcosystem
from bot.languages.rust.runner import CargoRunner
from bot.languages.rust.syntax import RustSyntax

_CARGO_SAMPLE = "fnit_works(){letresult=add(2,2);assert_eq!(result,4);}"  # What `cargo init` writes, without spaces.
_RUSTFMT = " || ".join(f"rustfmt --edition {year} < {{}} > /dev/null" for year in (2021, 2024, 2015))


class RustLayout(Layout):
    test_definition = r"#\[[\w:]*test\b"
    swallows_error = r"let _=[^;]*\);|\.ok\(\);"
    suppresses_check = r"#!?\[allow\(.*"
    reads_file = "include_str|read_to_string"
    assertion_words = "assert_(eq|ne)"

    inline_test_marker = "#[test]"

    def is_test_only(self, path: str, text: str, read: Callable[[str], str]) -> bool:
        """True for a module that is declared as in `#[cfg(test)] mod checks;`."""
        file = PurePosixPath(path)
        module = file.parent if file.name == "mod.rs" else file.with_suffix("")
        parents = [f"{module.parent}.rs", *(str(module.parent / name) for name in ("lib.rs", "main.rs", "mod.rs"))]
        name = re.escape(module.name)
        declaration = re.compile(rf"#\[cfg\(test\)\]\s*(#\[.*\]\s*)*((pub\S* )?mod {name};|#\[path.*\b{name}\.rs)")
        return "#![cfg(test)]" in text or any(declaration.search(read(parent)) for parent in parents)

    def is_conditional(self, path: str, text: str) -> bool:
        return bool(re.search(r"#!?\[cfg\((?!test\))", text))

    def is_placeholder(self, name: str, source: str) -> bool | None:
        return True if "".join(source.split()).endswith(_CARGO_SAMPLE) else None


class Rust:
    name = "rust"
    suffixes = (".rs",)
    layout = RustLayout()
    syntax = RustSyntax()
    integrity = TreeIntegrity(syntax.grammar, _RUSTFMT, r"error.*?: (?P<message>.+)\n *--> <stdin>:(?P<line>\d+)")
    ecosystem = RustEcosystem()
    runners = (CargoRunner,)
    hints = SearchHints(package_file="mod", test_marker=r"#\[test")
