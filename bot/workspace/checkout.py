"""The user's repository. Nothing here changes it, and no hook or filter of it ever runs."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from bot.core.errors import SetupError
from bot.git import Git, GitError

# These say how files on disk map to files in a commit. They are values, and none can name a program.
_FILE_SETTINGS = r"^core\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode|excludesfile)$"
_USERS_CONFIGURATION = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")


@dataclass(frozen=True)
class Repository:
    git: Git
    own: Path  # Holds HEAD and the index.
    common: Path  # Holds the objects and refs. It differs in a linked worktree.
    object_format: str

    @classmethod
    def at(cls, path: Path) -> Self:
        """`path` is the top of a checkout, or a bare repository."""
        path = path.absolute()
        git = Git.offline(path / ".git" if os.path.lexists(path / ".git") else path, _path_outside(path))
        try:
            answer = git.text("rev-parse", "--absolute-git-dir", "--git-common-dir", "--show-object-format")
        except GitError as error:
            raise SetupError(f"{path} is not a git repository that can be read ({error}). Clone it again.") from error
        own, common, object_format = answer.split("\n")
        return cls(git, Path(own), Path("/", common), object_format)

    def find_commit(self, ref: str) -> str | None:
        arguments = ("--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        return self.git.text("rev-parse", *arguments, accept=(0, 1, 128)) or None

    def commit(self, ref: str) -> str:
        if commit := self.find_commit(ref):
            return commit
        if ref == "HEAD":
            raise SetupError("The repository has no commit yet. Commit the project, then try again.")
        raise SetupError(f"The repository has no commit named `{ref}`. Check the spelling, or fetch it first.")

    def past_changes(self, reader: Git, commit: str, count: int) -> list[list[str]]:
        """Return the paths that each commit changed, newest first. Merges and first commits are left out.

        The history ends where a shallow or partial clone's does. `reader` compares the trees, with its own settings.
        """
        one_parent = ("--parents", "--min-parents=1", "--max-parents=1")
        pairs = self.git.run("rev-list", *one_parent, f"-{count}", commit, accept=(0, 128))
        compare = ("diff-tree", "--stdin", "-r", "-z", "--no-renames")
        fields = iter(self.with_objects(reader).fields(*compare, stdin=pairs, accept=(0, 128)))
        commits: list[list[str]] = []
        for field in fields:
            if field.startswith(":"):
                commits[-1].append(next(fields))
            else:
                commits.append([])
        return commits

    def with_objects(self, git: Git) -> Git:
        """Let `git` read this repository's objects. It must write no loose object, which would touch files here."""
        quoted = str(self.common / "objects").replace("\\", "\\\\").replace('"', '\\"')
        return git.with_variables(GIT_ALTERNATE_OBJECT_DIRECTORIES=f'"{quoted}"')

    def create_empty_like(self, folder: Path) -> Git:
        """Create an empty repository that converts line ends and ignores files as this one does."""
        create_repository(folder, self.object_format)
        users = {name: os.environ[name] for name in _USERS_CONFIGURATION if name in os.environ}
        home = Path(os.environ.get("HOME", "/"))
        defaults = {"GIT_CONFIG_GLOBAL": str(home / ".gitconfig"), "GIT_CONFIG_NOSYSTEM": "0"}
        reader = self.git.with_variables(**(defaults | users))
        settings = {"core.excludesfile": str(Path(users.get("XDG_CONFIG_HOME") or home / ".config", "git/ignore"))}
        for entry in reader.fields("config", "-z", "--get-regexp", _FILE_SETTINGS, accept=(0, 1, 128)):
            name, has_value, value = entry.partition("\n")
            settings[name] = value if has_value else "true"
        settings["core.excludesfile"] = settings["core.excludesfile"].replace("~/", f"{home}/", 1)
        for name in ("info/exclude", "info/attributes"):
            if (self.common / name).is_file():
                shutil.copyfile(self.common / name, folder / name)
        settings |= {"core.safecrlf": "false", "core.looseCompression": "1", "core.fsync": "none"}
        return Git.offline(folder, self.git.variables["PATH"]).with_config(settings)


def _path_outside(repository: Path) -> str:
    """Return PATH without the folders in which the repository could have put a `git` of its own."""
    entries = (entry for entry in os.get_exec_path() if Path(entry).is_absolute())
    return os.pathsep.join(entry for entry in entries if not Path(entry).is_relative_to(repository))


def create_repository(folder: Path, object_format: str) -> None:
    for name in ("objects/pack", "refs/heads", "refs/tags", "info"):
        (folder / name).mkdir(parents=True)
    extensions = "" if object_format == "sha1" else f"[extensions]\n\tobjectformat = {object_format}\n"
    (folder / "config").write_text(f"[core]\n\trepositoryformatversion = {int(bool(extensions))}\n{extensions}")
    (folder / "HEAD").write_text("ref: refs/heads/main\n")


def find_checkout(path: Path) -> Path:
    """Return the top of the checkout that holds `path`, after checking that git can read it."""
    if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises for a folder that cannot be entered.
        raise SetupError(f"There is no folder {path}. Pass the project's folder with --repo.")
    path = path.resolve()
    for folder in (path, *path.parents):
        if os.path.lexists(folder / ".git"):
            Repository.at(folder)
            return folder
    raise SetupError(f"{path} is not in a git repository. Run Miracle in a checkout, or pass one with --repo.")


def read_committed(repository: Path, ref: str, path: str) -> bytes | None:
    try:
        return Repository.at(repository).git.run("cat-file", "blob", "--end-of-options", f"{ref}:{path}")
    except GitError:
        return None
