"""Runs the tests before and after a patch, and says what that proves."""

from bot.proof.prover import Prover
from bot.proof.trial import Trial

__all__ = ["Prover", "Trial"]
