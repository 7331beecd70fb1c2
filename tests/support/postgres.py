"""A real PostgreSQL with pgvector, on a socket file."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest

PASSWORD = "made-up/P@ssw0rd-0123456789"


class Postgres:
    def __init__(self, folder):
        self._folder, self._numbers = folder, itertools.count()

    def url(self, database, password=PASSWORD):
        return f"postgresql://miracle:{quote(password, safe='')}@/{database}?host={self._folder}"

    def new_database(self):
        name = f"test_{next(self._numbers)}"
        sql(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)


def sql(url, statement, parameters=None):
    import psycopg

    with psycopg.connect(url, autocommit=True) as database:
        cursor = database.execute(statement, parameters)
        return cursor.fetchall() if cursor.description else None


def _programs():
    """The folder of the first PostgreSQL on PATH that has pgvector, which a system's own may lack."""
    for folder in map(Path, os.get_exec_path()):
        if (folder / "initdb").exists() and (folder / "pg_config").exists():
            shared = subprocess.run([folder / "pg_config", "--sharedir"], capture_output=True, text=True).stdout
            if Path(shared.strip(), "extension/vector.control").exists():
                return folder
    pytest.skip("PostgreSQL with pgvector is not on PATH")


@contextmanager
def running_postgres(addresses=""):
    programs = _programs()
    # Not in pytest's folder, which is closed to other users and too deep for a socket's path.
    with tempfile.TemporaryDirectory(prefix="miracle-postgres-") as folder:
        user = "nobody" if os.getuid() == 0 else None  # PostgreSQL refuses to run as root.
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "--pgdata=data", *arguments]
            done = subprocess.run(command, cwd=folder, user=user, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr

        Path(folder, "password").write_text(PASSWORD)
        Path(folder, "password").chmod(0o644)
        run("initdb", "-Umiracle", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--no-locale", "-EUTF8")
        run("pg_ctl", "--log=log", "-o", f"-c listen_addresses={addresses} -c fsync=off -k {folder}", "start")
        try:
            yield Postgres(folder)
        finally:
            run("pg_ctl", "--mode=immediate", "stop")
