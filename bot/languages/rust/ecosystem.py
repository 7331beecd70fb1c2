"""Manifests, locks, checks and the scaffold of Rust projects."""

from bot.languages.ecosystem import Ecosystem


class RustEcosystem(Ecosystem):
    pass
