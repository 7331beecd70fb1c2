"""Reads which tests ran which files from coverage.py's data, if it was recorded with a context for each test."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import closing

_MOST_SECONDS = 2
_LONGEST_VALUE = 100_000
_CONTEXTS = """
    SELECT CAST(context AS TEXT) FROM context WHERE context NOTNULL AND id IN (
        SELECT context_id FROM line_bits WHERE file_id IN ({files})
        UNION SELECT context_id FROM arc WHERE file_id IN ({files}))
""".format(files="SELECT id FROM file WHERE path = :path OR substr(path, -length(:path) - 1) = '/' || :path")


def covering_tests(record: bytes, paths: Collection[str], tests: Collection[str]) -> dict[str, set[str]]:
    """Empty if the record cannot be read."""
    by_name = defaultdict(set)
    for test in tests:
        by_name[test.rpartition("/")[2].removesuffix(".py")].add(test)

    def files_of(context: str) -> set[str]:
        """pytest-cov writes `tests/test_a.py::test_b|run`, and coverage.py itself `tests.test_a.test_b`."""
        if (file := context.partition("::")[0]) in tests:
            return {file}
        return next((by_name[name] for name in file.replace("/", ".").split(".")[-2::-1] if name in by_name), set())

    deadline = time.monotonic() + _MOST_SECONDS
    try:
        with closing(sqlite3.connect(":memory:")) as database:
            database.deserialize(record)
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
            database.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
            database.executescript("PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON")
            database.set_authorizer(_refuse_views)
            return {
                path: {test for (context,) in database.execute(_CONTEXTS, {"path": path}) for test in files_of(context)}
                for path in paths
            }
    except (sqlite3.Error, UnicodeError, AttributeError):  # An old SQLite cannot deserialize.
        return {}


def _refuse_views(_action: int, _table: object, _column: object, _database: object, view: str | None) -> int:
    """A view would run the file's own SQL."""
    return sqlite3.SQLITE_DENY if view else sqlite3.SQLITE_OK
