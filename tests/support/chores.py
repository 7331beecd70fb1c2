"""Scheduled runs against the GitHub stand-in."""

from tests.support.github_events import Event, Runners
from tests.support.github_project import SETTINGS
from tests.support.model import call, plan, submit


class Schedule:
    def __init__(self, github, model, folder):
        self._github, self._model, self.run = github, model, Runners(github, model, folder)

    def configure(self, settings, files=None, usual=SETTINGS):
        self._github.push(self._github.default_branch, {".github/miracle.yml": usual + settings, **(files or {})})

    def __call__(self, *replies, **options):
        self._model.script(*replies)
        job = self.run(Event("schedule", {}), **options)
        assert "Miracle has a bug" not in job.summary
        return job

    def idly(self, **options):
        """A run that must write nothing to GitHub, pushes included, and ask no model."""
        before = len(self._github.writes), len(self._model.requests)
        job = self(**options)
        assert (self._github.writes[before[0] :], len(self._model.requests)) == ([], before[1])
        assert job.code == 0
        return job


def mend(*changes):
    """One reply that changes files for tests that exist."""
    return [plan(), call("submit_tests", reason="The tests exist."), *changes, submit("Mend it", "Mended.")]
