"""Manifests, locks, checks and the scaffold of Python projects."""

from bot.languages.ecosystem import Ecosystem


class PythonEcosystem(Ecosystem):
    pass
