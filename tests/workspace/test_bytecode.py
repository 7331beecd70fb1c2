"""Bytecode is carried over only where it cannot stand for other code."""

import os
import py_compile
import time
from types import SimpleNamespace

from bot.workspace.bytecode import Bytecode
from bot.workspace.mirror import Layer


def test_a_changed_or_later_edited_file_gets_no_bytecode(tmp_path):
    base, tree = tmp_path / "base", tmp_path / "tree"
    for folder in (base, tree):
        (folder / "app").mkdir(parents=True)
    sources = [base / "app" / f"{name}.py" for name in ("kept", "changed", "edited", "patched")]
    for source in sources:
        source.write_text("A = 1\n")
    time.sleep(0.02)  # File times advance in ticks.
    for source in sources:
        py_compile.compile(str(source))
    old = sources[2].stat()
    sources[2].write_text("A = 2\n")
    os.utime(sources[2], ns=(old.st_atime_ns, old.st_mtime_ns))
    bytecode = Bytecode(SimpleNamespace(files=Layer(base, {})))

    bytecode.keep(base, without=["app/patched.py"])
    bytecode.add_to(tree, changed=["app/changed.py"])

    assert [path.name.partition(".")[0] for path in tree.rglob("*.pyc")] == ["kept"]
