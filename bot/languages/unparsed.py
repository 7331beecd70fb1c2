"""What the proof asks of a runner whose language has no parser."""

from abc import abstractmethod

from bot.suites import SuiteRunner
from bot.syntax.mixed import Splitter


class UnparsedRunner(SuiteRunner):
    """The answers hold only where it runs the tests itself, since other projects hold files of the same kinds."""

    @abstractmethod
    def splitter(self, path: str) -> Splitter | None:
        """How to split this file, if it is a build file that has a test side too."""

    @abstractmethod
    def disarmed(self, path: str, old: str, new: str) -> str | None:
        """How a change switches old tests off, if it does. It completes the sentence "The file ..."."""
