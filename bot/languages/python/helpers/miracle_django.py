"""Records the tests that Django's runner runs, whatever script starts it and whatever TEST_RUNNER is.

It is loaded as Python starts. It hooks unittest, on which Django's runners are built, and does not import Django.
"""

import io
import json
import os
import sys
import traceback
import unittest
from pathlib import Path
from xml.etree import ElementTree

import miracle_unittest as base
import miracle_watch as watch

SWITCH = "MIRACLE_DJANGO"  # Holds the test directory. It is unset while tests run, so their own children are left be.
FIXED_OPTIONS = {"parallel": 0, "failfast": False, "_shuffler": None, "pdb": False, "interactive": False}
EVENTS = "startTest stopTest addSuccess addError addFailure addSubTest addSkip addExpectedFailure addUnexpectedSuccess"
_run_suite = unittest.TestSuite.run
_import_module, _load_name = unittest.TestLoader._get_module_from_name, unittest.TestLoader.loadTestsFromName


def fix_options():
    """Turn off what hides or shuffles results. A property also overrules a runner that exists already."""
    runner = getattr(sys.modules.get("django.test.runner"), "DiscoverRunner", None)
    for name, value in FIXED_OPTIONS.items() if runner else ():
        setattr(runner, name, property(lambda _, value=value: value, lambda _, _value: None))


def import_module(loader, name):
    fix_options()
    with watch.time_limit(base.stop, is_test=False):
        return _import_module(loader, name)


def load_name(loader, name, module=None):
    """For a label, unittest survives only an ImportError, and keeps only a part of the name."""
    fix_options()
    try:
        with watch.time_limit(base.stop, is_test=False):
            suite = _load_name(loader, name, module)
    except unittest.SkipTest as skip:
        return unittest.loader._make_skipped_test(name, skip, loader.suiteClass)
    except (Exception, base.Hang):
        return loader.suiteClass([unittest.loader._FailedTest(name, ImportError(traceback.format_exc()))])
    first = next(base.flatten([suite]), None)
    if isinstance(first, unittest.loader._FailedTest) and f".{first._testMethodName}." in f".{name}.":
        return loader.suiteClass([unittest.loader._FailedTest(name, first._exception)])
    return suite


def unloaded_files(test):
    """The files for which this test is the loader's stand-in. Empty for a real test."""
    parts = test._testMethodName.split(".") if type(test).__module__ == "unittest.loader" else []
    for root in (Path(entry).resolve() for entry in sys.path) if parts else ():
        package = root.joinpath(*parts)
        modules = (Path(f"{root.joinpath(*parts[:end])}.py") for end in range(len(parts), 0, -1))
        paths = [path for path in base.test_files() if package in path.parents] or filter(Path.is_file, modules)
        files = list(filter(None, map(watch.in_tree, paths)))
        if files:
            return files
    return []


def select(suite):
    """Leave only what is selected in the suite. Record the files that did not load, and return the real tests."""
    kept, listed = [], []
    for test in base.flatten(suite):
        files = unloaded_files(test)
        error = getattr(test, "_exception", None)
        selected = [file for file in files if watch.FILES is None or file in watch.FILES]
        for file in selected:
            base.record_load(file, "error" if error else "skipped", str(error or "Skipped."))
        if selected:
            kept.append(test)
        elif not files and watch.is_selected(*base.describe(test)[2:]):
            listed.append(test)
    suite._tests = kept + listed
    return listed


def listen(result):
    """Return a result of our own that hears all that the project's result hears."""
    recorder = base.RecordingResult(unittest.runner._WritelnDecorator(io.StringIO()), False, 0)

    def both(ours, theirs):
        def tell(*arguments, **options):
            ours(*arguments, **options)
            return theirs(*arguments, **options)

        return tell

    for event in EVENTS.split():
        setattr(result, event, both(getattr(recorder, event), getattr(result, event)))
    result.failfast = False
    return recorder


def run_suite(suite, result, *arguments, **options):
    start = os.environ.pop(SWITCH, None)
    if start is None:  # Inside the run.
        return _run_suite(suite, result, *arguments, **options)
    unfinished = read_earlier_runs()
    listed, recorder = select(suite), listen(result)
    recorder.follow_pace(listed, result.stop)
    if watch.pace.stopped_at is not None:  # A script has started the runner again, in this process.
        watch.pace.stopped_at = 0
        result.stop()
    save(unfinished + [test.id() for test in listed])  # In case a test ends the process.
    try:
        return _run_suite(suite, result, *arguments, **options)
    finally:
        os.environ[SWITCH] = start
        watch.check_imports()
        save(unfinished + recorder.record_all(listed), measuring and measuring.pop(), listed)


def read_earlier_runs():
    """A script may start the runner several times. Take over their results, and return their unfinished tests."""
    if not (watch.HERE / "notes.json").exists():
        return []
    notes = json.loads((watch.HERE / "notes.json").read_text())
    base.report[:] = ElementTree.parse(str(watch.HERE / "report.xml")).getroot()
    base.tests.update(notes["tests"])
    left_out[:] = notes["listed"]
    measuring.clear()  # The lines that one of the runs misses say nothing.
    return notes["unfinished"]


def save(unfinished, finish_measuring=None, listed=()):
    ElementTree.ElementTree(base.report).write(str(watch.HERE / "report.xml"), "utf-8")
    pace = base.pace_notes(listed)
    pace["listed"] = left_out + pace["listed"]
    watch.write_notes(finish_measuring, runner="django", tests=base.tests, unfinished=unfinished, **pace)


left_out = []  # By earlier runs.
measuring = [watch.measure()] if watch.OPTIONS["cover"] else []
base.START = os.environ[SWITCH]
unittest.TestSuite.run = run_suite
unittest.TestLoader._get_module_from_name, unittest.TestLoader.loadTestsFromName = import_module, load_name
