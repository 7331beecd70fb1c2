import itertools
import subprocess

import pytest

from bot.conventions import read_conventions
from bot.conventions.files import Files
from bot.git import Git
from bot.workspace.checkout import Repository


@pytest.fixture(scope="session")
def committed(tmp_path_factory):
    """Commits files to a new branch of one repository, once for each (author, message). Returns git and the branch."""
    bare, numbers = tmp_path_factory.mktemp("conventions"), itertools.count()
    Git.online(bare).run("init", "--quiet", "--bare")
    git = Repository.at(bare).git

    def data(text):
        return f"data {len(text.encode())}\n{text}\n"

    def commit(files, history=(("Ann", "Start"),)):
        branch = f"refs/heads/{next(numbers)}"
        stream = "".join(f"commit {branch}\ncommitter {by} <a@b> 1 +0000\n{data(words)}" for by, words in history)
        for path, text in files.items():
            mode, text = ("120000", text[3:]) if text.startswith("-> ") else ("644", text)
            stream += f"M {mode} inline {path}\n{data(text)}"
        subprocess.run(["git", "fast-import", "--quiet"], cwd=bare, input=stream.encode(), check=True)
        return git, branch

    return commit


@pytest.fixture(scope="session")
def files_of(committed):
    return lambda files: Files(*committed(files))


@pytest.fixture(scope="session")
def conventions(files_of):
    return lambda files, history=(): read_conventions(files_of(files), history)
