"""Manifests, locks, checks and the scaffold of Java and Kotlin projects."""

from bot.languages.ecosystem import Ecosystem


class JvmEcosystem(Ecosystem):
    pass
