import os
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.workspace import PathError, read_inside, write_inside
from bot.workspace.files import resolve
from tests.support.folders import contents
from tests.support.projects import write_files

NAMES = st.sampled_from(["a", "b", "file", "one", "two", "..", ".", "", ".git", "root", "outside"])
PATHS = st.tuples(st.sampled_from(["", "", "", "{top}/", "{top}/root/"]), st.lists(NAMES, min_size=1, max_size=5)).map(
    lambda drawn: drawn[0] + "/".join(drawn[1])
)
LINKS = st.dictionaries(st.sampled_from(["one", "two", "a/one", "a/b/two"]), PATHS.filter(bool))
OUTSIDE = {"file": "outside", "a/file": "outside", "outside/file": "outside"}


@contextmanager
def maze(links):
    """A tree with links, between files that must stay out of reach."""
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder).resolve()
        write_files(top, OUTSIDE)
        write_files(top / "root", dict.fromkeys(("file", "a/file", "a/b/file"), "inside") | {".git/file": "git"})
        for name, target in links.items():
            (top / "root" / name).symlink_to(target.format(top=top))
        yield top, top / "root"


@given(LINKS, PATHS)
def test_an_accepted_path_is_where_the_system_would_go_and_is_inside(links, path):
    with maze(links) as (top, root), suppress(PathError):
        path = path.format(top=top)
        relative = resolve(root, root, path)

        assert root / relative == Path(os.path.realpath(root / path))
        assert not {"..", ".git"} & set(Path(relative).parts)
        assert resolve(root, root, relative) == relative


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="/\0"), min_size=1, max_size=9), min_size=1))
def test_any_plain_name_is_accepted(names):
    path = "/".join(f"x{name}" for name in names[:20])

    assert resolve(Path("/absent"), Path("/checkout"), f"/checkout/{path}") == path


@given(st.text(st.characters() | st.sampled_from("./\0\ud800")))
def test_any_text_is_either_refused_or_inside(path):
    with suppress(PathError):
        assert Path(os.path.normpath(f"/root/{resolve(Path('/absent'), Path('/absent'), path)}")).is_relative_to(
            "/root"
        )


@given(LINKS, PATHS)
def test_reads_and_writes_never_reach_outside(links, path):
    with maze(links) as (top, root):
        with suppress(PathError):
            assert read_inside(root, path.format(top=top), 100) != b"outside"
        with suppress(PathError):
            write_inside(root, path.format(top=top), b"written")
            assert read_inside(root, path.format(top=top), 100) == b"written"

        beside = {name: text.decode() for name, text in contents(top).items() if not name.startswith("root/")}
        assert beside == OUTSIDE


def test_only_a_regular_file_within_the_limit_is_read(tmp_path):
    write_files(tmp_path, {"folder/report": "12345"})
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("folder/report")

    assert [read_inside(tmp_path, name, 5) for name in ("pipe", "link", "folder", "absent")] == [None] * 4
    assert read_inside(tmp_path, "folder/report", 5) == b"12345"
    with pytest.raises(PathError, match="limit is 4"):
        read_inside(tmp_path, "folder/report", 4)
