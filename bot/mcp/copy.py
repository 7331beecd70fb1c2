"""The servers' own copy of the project.

A live process on the model's desk could swap a folder for a link between the controller's check and its write.
So servers get a copy that the controller never touches again: it is brought up to date from inside the sandbox.
"""

import os
import shlex
import tempfile
from dataclasses import replace
from pathlib import Path

from bot.sandbox import Sandbox
from bot.workspace import Environment, Tree, Workspace, write_inside

UPDATE_SECONDS = 60
_EXECUTABLE = "100755"


class ProjectCopy:
    def __init__(self, workspace: Workspace, sandbox: Sandbox, environment: Environment, tree: Tree) -> None:
        self.dirs = workspace.working_copy(
            tree, environment
        ).dirs  # Unlike a `fresh` one, it is never used for a test run.
        self._workspace, self._sandbox, self._tree = workspace, sandbox, tree

    def become(self, tree: Tree) -> None:
        if tree == self._tree:
            return
        changes = self._workspace.changes(self._tree, tree)
        modes = {change.path: change.new_mode for change in changes if change.new_mode.startswith("100")}
        with tempfile.TemporaryDirectory(prefix="miracle-", ignore_cleanup_errors=True) as folder:
            dirs = replace(self.dirs, exchange=Path(folder).resolve())
            (files := dirs.exchange / "files").mkdir()
            for path, content in self._workspace.read_many(tree, modes):
                write_inside(files, path, content)
                (files / path).chmod(0o755 if modes[path] == _EXECUTABLE else 0o644)
            removals = "".join(f"rm -rf -- {shlex.quote(change.path)}\n" for change in changes)
            (dirs.exchange / "remove").write_bytes(os.fsencode(removals))
            inside = shlex.quote(str(self._sandbox.inside(dirs).exchange))
            done = self._sandbox.run(f"sh {inside}/remove && cp -R {inside}/files/. .", dirs, timeout=UPDATE_SECONDS)
        if done.exit_code == 0:
            self._tree = tree
