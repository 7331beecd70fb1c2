"""Failures that are told to the user. Each message names the cause and the remedy."""

import tempfile


class MiracleError(Exception):
    """The run cannot go on."""


class SetupError(MiracleError):
    """A wrong call, setting or machine: trying again will not help until someone changes it."""


class Stopped(MiracleError):
    """The run was cancelled, or its time is up."""

    def __init__(self, output: str = "") -> None:
        self.output = output  # Of the command that was running.
        super().__init__("The sandbox was stopped.")


class OutOfTime(MiracleError):
    """A test run cannot finish within the task's time."""

    def __init__(self) -> None:
        super().__init__("The tests cannot finish within `budget.minutes`.")


class DiskFull(MiracleError):
    def __init__(self, output: str = "") -> None:
        self.output = output  # Of the command that filled it.
        folder = tempfile.gettempdir()
        super().__init__(f"The disk that holds {folder} is full. Free some space, or point TMPDIR at a larger disk.")
