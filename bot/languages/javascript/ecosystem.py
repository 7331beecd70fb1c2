"""Manifests, locks, checks and the scaffold of JavaScript and TypeScript projects."""

from bot.languages.ecosystem import Ecosystem


class JavaScriptEcosystem(Ecosystem):
    pass
