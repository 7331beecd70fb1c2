"""Failures that are told to the user. Each message names the cause and the remedy."""


class MiracleError(Exception):
    """The run cannot go on."""


class SetupError(MiracleError):
    """A wrong call, setting or machine: trying again will not help until someone changes it."""
