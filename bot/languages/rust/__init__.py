"""Rust."""

from bot.languages.layout import Layout
from bot.languages.rust.ecosystem import RustEcosystem
from bot.languages.rust.runner import CargoRunner
from bot.languages.rust.syntax import RustSyntax


class Rust:
    name = "rust"
    suffixes = (".rs",)
    layout = Layout()
    syntax = RustSyntax()
    ecosystem = RustEcosystem()
    runners = (CargoRunner,)
