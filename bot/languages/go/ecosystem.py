"""Manifests, locks, checks and the scaffold of Go projects."""

from bot.languages.ecosystem import Ecosystem


class GoEcosystem(Ecosystem):
    pass
