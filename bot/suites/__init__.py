"""Finding, running and reading a project's tests."""
