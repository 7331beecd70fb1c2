"""Rust."""

from bot.languages.rust.ecosystem import RustEcosystem
from bot.languages.rust.hints import HINTS
from bot.languages.rust.layout import RustLayout
from bot.languages.rust.runner import CargoRunner
from bot.languages.rust.syntax import RustSyntax


class Rust:
    name = "rust"
    suffixes = (".rs",)
    layout = RustLayout()
    syntax = RustSyntax()
    ecosystem = RustEcosystem()
    runners = (CargoRunner,)
    hints = HINTS
