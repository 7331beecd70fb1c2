"""Runs unittest suites and writes JUnit, with the ids that pytest would give. After `--` come unittest's arguments."""

# ruff: noqa: N802

import importlib
import os
import re
import sys
import traceback
import unittest
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from xml.etree import ElementTree

import miracle_pace
import miracle_watch as watch

START = str(Path.cwd())
NOT_THE_PROJECT = {"build", "dist", "node_modules", "site-packages", "venv"}
NEEDS_PYTEST = "Its tests need pytest, which is not installed."
report = ElementTree.Element("testsuite", name="unittest")
tests, origins, reasons = {}, {}, []


class Hang(BaseException):
    """Not an Exception, which the code under test might catch."""


def stop(message):
    raise Hang(message)


def dotted(file):
    return os.path.relpath(str((watch.TREE / file).with_suffix("")), START).replace(os.sep, ".")


def record(classname, name, file, selector="", kind=None, message="", detail="", seconds=0):
    case = ElementTree.SubElement(report, "testcase", classname=classname, name=name, time=f"{seconds:.2f}")
    if kind:
        ElementTree.SubElement(case, kind, message=message).text = detail
    tests[junit_id(classname, name)] = [file, selector, False]


def junit_id(classname, name):
    return classname + "::" + name if classname else name


def record_load(file, kind, detail):
    reasons.append(detail)
    record("", dotted(file), file, "", kind, "collection failure" if kind == "error" else "collection skipped", detail)


def flatten(suite):
    for test in suite:
        yield from flatten(test) if isinstance(test, unittest.TestSuite) else [test]


def module_file(name):
    file = getattr(sys.modules.get(name), "__file__", None)
    return file and watch.in_tree(os.path.realpath(file))


def describe(test):
    """Class name, name, file and selector."""
    file = origins.get(id(test)) or module_file(type(test).__module__)
    prefix = f"{type(test).__module__}.{type(test).__qualname__}."
    if file and test.id().startswith(prefix):
        name = test.id()[len(prefix) :]
        return f"{dotted(file)}.{type(test).__name__}", name, file, f"{type(test).__name__}::{name}"
    return "", test.id(), file, test.id()


def pace_notes(listed):
    def brief(test):
        classname, name, file, selector = describe(test)
        return [junit_id(classname, name), file, selector]

    return watch.pace.notes(listed, brief)


class RecordingResult(unittest.TextTestResult):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.outcomes, self.seconds, self.timer = {}, {}, None

    def follow_pace(self, listed, stop_run):
        self.places, self.stop_run = {id(test): index for index, test in enumerate(listed)}, stop_run
        self.last_ended = miracle_pace.now()
        watch.pace.begin([describe(test)[2] for test in listed])

    def startTest(self, test):
        super().startTest(test)
        watch.pace.running = self.places.get(id(test), watch.pace.running)
        self.timer = watch.time_limit(stop)
        self.timer.__enter__()

    def stopTest(self, test):
        if self.timer:
            self.timer.__exit__(None, None, None)
        super().stopTest(test)
        began, self.last_ended = self.last_ended, miracle_pace.now()
        self.seconds[id(test)] = self.last_ended - began
        if id(test) in self.places and watch.pace.stops_before(self.places[id(test)] + 1):
            self.stop_run()

    def addSuccess(self, test):
        super().addSuccess(test)
        self.outcomes[id(test)] = (None, "", "")

    def record_all(self, listed):
        """Add the results to the report, and return the tests that have none."""
        skips = [(test, "skipped", why) for test, why in self.skipped + self.expectedFailures]
        failures = [(test, "failure", text) for test, text in self.failures + self.errors]
        failures += [(test, "failure", "Unexpected success") for test in self.unexpectedSuccesses]
        for test, kind, text in skips + failures:
            for each in self.affected(test, listed):
                self.outcomes[id(each)] = (kind, "".join(text.strip().splitlines()[-1:]), text)
        tried = listed[: watch.pace.stopped_at]
        for test in tried:
            if id(test) in self.outcomes:
                record(*describe(test), *self.outcomes[id(test)], self.seconds.get(id(test), 0))
        return [test.id() for test in tried if id(test) not in self.outcomes]

    @staticmethod
    def affected(test, listed):
        """A subtest stands for its test, and a class's or module's fixture for all the tests in it."""
        fixture = re.fullmatch(r"(?:setUp|tearDown)(?:Class|Module) \((.*)\)", test.id())
        if fixture:
            return [each for each in listed if each.id().startswith(fixture.group(1) + ".")]
        return [test.test_case if isinstance(test, unittest.case._SubTest) else test]


def test_files():
    for folder, folders, names in os.walk(START):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in NOT_THE_PROJECT)
        if "pyvenv.cfg" in names:
            folders.clear()
        for path in (Path(folder, name) for name in sorted(names) if name.endswith(".py")):
            if any(fnmatchcase(path.name, pattern) for pattern in watch.OPTIONS["patterns"]):
                yield path


def import_file(path):
    root = path.parent
    while (root / "__init__.py").exists() and root != watch.TREE.parent:
        root = root.parent
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    name = ".".join(path.relative_to(root).with_suffix("").parts)
    if module_file(name) not in (None, watch.in_tree(path)):  # A test file of this name in another folder.
        del sys.modules[name]
        sys.path.insert(0, str(root))
    return importlib.import_module(name)


def load(path):
    file, source = watch.in_tree(path), path.read_bytes()
    named_as_test = path.name.startswith("test_") or path.name.endswith("_test.py")
    if (watch.FILES is not None and file not in watch.FILES) or not (named_as_test or b"TestCase" in source):
        return []
    try:
        with watch.time_limit(stop, is_test=False):
            found = list(flatten(unittest.defaultTestLoader.loadTestsFromModule(import_file(path))))
    except unittest.SkipTest as skip:
        record_load(file, "skipped", str(skip))
        return []
    except BaseException:
        traceback.print_exc()
        record_load(file, "error", traceback.format_exc())
        return []
    if not found and re.search(rb"^\s*(async )?def test", source, re.MULTILINE):
        record_load(file, "skipped", NEEDS_PYTEST)
    origins.update((id(test), file) for test in found)
    return found


def load_from_arguments(arguments):
    class LoadOnly(unittest.TestProgram):
        def runTests(self):
            """Only the loading is wanted."""

    for test in flatten(LoadOnly(module=None, argv=["unittest", *arguments]).test):
        if type(test).__module__ == "unittest.loader":
            ending = "/" + test._testMethodName.replace(".", "/") + ".py"
            file = next((watch.in_tree(path) for path in test_files() if str(path).endswith(ending)), None)
            if file:
                error = getattr(test, "_exception", None)
                record_load(file, "error" if error else "skipped", str(error or "Skipped."))
                continue
        yield test


def main():
    finish_measuring = watch.measure() if watch.OPTIONS["cover"] else None
    sys.path[0] = START
    found = load_from_arguments(sys.argv[2:]) if sys.argv[1:] else chain.from_iterable(map(load, test_files()))
    listed = [test for test in list(found) if watch.is_selected(*describe(test)[2:])]

    def new_result(*arguments, **options):
        result = RecordingResult(*arguments, **options)
        result.follow_pace(listed, result.stop)
        return result

    result = unittest.TextTestRunner(resultclass=new_result).run(unittest.TestSuite(listed))
    unfinished = result.record_all(listed)
    ElementTree.ElementTree(report).write(str(watch.HERE / "report.xml"), "utf-8")
    watch.check_imports()
    needs_pytest = not listed and any(NEEDS_PYTEST in why or "named 'pytest'" in why for why in reasons)
    notes = {"tests": tests, "unfinished": unfinished, "needs_pytest": needs_pytest}
    watch.write_notes(finish_measuring, runner="unittest", **notes, **pace_notes(listed))
    return 0 if result.wasSuccessful() and report.find("testcase/error") is None else 1


if __name__ == "__main__":
    sys.exit(main())
