"""What the pytest and unittest helpers both watch for: hanging tests, imports from outside the tree, lines run."""

import contextlib
import dis
import json
import os
import signal
import sys
import threading
from pathlib import Path

import miracle_pace

HERE = Path(__file__).parent
OPTIONS = json.loads((HERE / "options.json").read_text())
TREE = Path(OPTIONS["tree"]).resolve()
CHECKOUT = Path(OPTIONS["checkout"]).resolve()
FILES = None if OPTIONS["files"] is None else set(OPTIONS["files"])
TESTS = {file: set(names) for file, names in OPTIONS["tests"].items()} if FILES else {}
pace = miracle_pace.Pace(OPTIONS["seconds_left"])

# Tests replace these with fakes.
_set_timer, _set_handler, _get_handler = signal.setitimer, signal.signal, signal.getsignal


def in_tree(path):
    """The path from the repository's root, or None."""
    relative = os.path.relpath(str(path), str(TREE))
    return None if relative == ".." or relative.startswith("../") else relative


def is_selected(file, selector):
    return FILES is None or (file in FILES and (file not in TESTS or selector in TESTS[file]))


@contextlib.contextmanager
def time_limit(fail, is_test=True):
    """Call `fail` inside the block once it has run too long. A thread would be seen by the tests; a signal is not."""
    left = pace.deadline - miracle_pace.now() if is_test and not pace.is_interrupted else float("inf")

    def ring(_signal, _frame):
        __tracebackhide__ = True
        if left < OPTIONS["test_timeout"]:
            pace.interrupt()
            fail("Stopped, since the run's time is up. This is no result.")
        fail(f"Did not finish within {OPTIONS['test_timeout']:g} s, and was stopped.")

    if threading.current_thread() is not threading.main_thread() or _get_handler(signal.SIGALRM) != signal.SIG_DFL:
        yield
        return
    _set_handler(signal.SIGALRM, ring)
    _set_timer(signal.ITIMER_REAL, max(min(OPTIONS["test_timeout"], left), 0.01), 1)
    try:
        yield
    finally:
        _set_timer(signal.ITIMER_REAL, 0)
        if _get_handler(signal.SIGALRM) is ring:
            _set_handler(signal.SIGALRM, signal.SIG_DFL)


def check_imports():
    own = json.loads((HERE / "own.json").read_text()) if (HERE / "own.json").exists() else {}
    for name, module in list(sys.modules.items()):
        # Asking a lazy module for an attribute would load it.
        file = issubclass(type(module), type(sys)) and object.__getattribute__(module, "__dict__").get("__file__")
        if isinstance(file, str) and _is_other_copy(name, file, own.get(name.partition(".")[0])):
            (HERE / "stale.txt").write_text(
                f"The tests imported `{name}` from another copy than the one under test. "
                "Install the project with `pip install -e`, and run it in a sandbox."
            )
            return


def _is_other_copy(name, file, root):
    if root is None and (CHECKOUT == TREE or not file.startswith(str(CHECKOUT) + os.sep)):
        return False
    path = Path(file).resolve()
    installed = "site-packages" in path.parts or "dist-packages" in path.parts
    if not installed:
        return CHECKOUT != TREE and CHECKOUT in path.parents and not file.startswith(sys.prefix + os.sep)
    source = Path(root or TREE, *name.split("."))
    return root is not None and (source.with_suffix(".py").exists() or (source / "__init__.py").exists())


def measure():
    """Start measuring the files to cover. Returns a function that stops, and gives the lines that did not run."""
    files = {str(TREE / path): path for path in OPTIONS["cover"] if (TREE / path).is_file()}
    try:
        import coverage

        meter = coverage.Coverage(data_file=None, config_file=False, include=list(files))
    except (ImportError, AttributeError):
        return _trace(files)
    meter.set_option("run:disable_warnings", ["no-data-collected", "already-imported", "no-ctracer"])
    meter.start()

    def finish():
        meter.stop()
        return _for_each(files, lambda file: meter.analysis2(file)[3])

    return finish


def _trace(files):
    """For a Python that has no coverage.py."""
    ran = {file: set() for file in files}

    def trace(frame, _event, _argument):
        lines = ran.get(frame.f_code.co_filename)
        if lines is None:
            return None
        lines.add(frame.f_lineno)
        return trace

    def finish():
        sys.settrace(None)
        return _for_each(files, lambda f: sorted(_lines(compile(Path(f).read_bytes(), f, "exec")) - ran[f]))

    threading.settrace(trace)
    sys.settrace(trace)
    return finish


def _lines(code):
    lines = {line for _, line in dis.findlinestarts(code) if line}
    return lines.union(*(_lines(inner) for inner in code.co_consts if isinstance(inner, type(code))))


def _for_each(files, missed):
    result = {}
    for file, path in files.items():
        with contextlib.suppress(Exception):  # A file that does not parse is not measured.
            result[path] = missed(file)
    return result


def write_notes(finish_measuring, **notes):
    if finish_measuring:
        notes["uncovered"] = finish_measuring()
    (HERE / "notes.json").write_text(json.dumps(notes))
