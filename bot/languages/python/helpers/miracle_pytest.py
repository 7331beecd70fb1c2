"""A pytest plugin: selects tests without changing how they are found, and notes what JUnit leaves out.

PYTEST_DONT_REWRITE
"""

import gc
import re
import sys
from pathlib import Path

import miracle_pace
import miracle_watch as watch
import pytest

FOLDERS = {file[:end] for file in watch.FILES or () for end, letter in enumerate(file) if letter == "/"} | {"."}
ORDERING_PLUGINS = ("pytest_order", "pytest_ordering", "pytest_dependency", "pytest_depends")
finish_measuring = watch.measure() if watch.OPTIONS["cover"] else None


def selector(nodeid):
    """Without the parameters, whose ids may differ from run to run."""
    return nodeid.partition("::")[2].partition("[")[0].partition("@")[0]


def junit_id(nodeid):
    path, bracket, parameters = nodeid.partition("[")
    names = path.split("::")
    names[0] = re.sub(r"\.py$", "", names[0].replace("/", "."))
    classname, name = ".".join(names[:-1]), names[-1] + bracket + parameters
    return classname + "::" + name if classname else name


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config, args):
    options = early_config.known_args_namespace
    if (watch.FILES is not None or finish_measuring) and hasattr(options, "no_cov"):
        options.no_cov = True  # A part of the suite cannot reach the threshold for all of it.
        args.append("--no-cov")
    is_small = watch.TESTS or finish_measuring or miracle_pace.orders().get("only_lists")
    if is_small and getattr(options, "numprocesses", None):
        args.append("-n0")
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    for option in ("stepwise", "stepwise_skip", "lf"):
        if getattr(config.option, option, False):
            setattr(config.option, option, False)
    config.pluginmanager.register(NotesPlugin(config))


def _ignored(path):
    relative = watch.in_tree(path)
    if watch.FILES is None or relative is None or Path(relative).name == "__init__.py":
        return None
    return None if relative in watch.FILES or relative in FOLDERS else True


if int(pytest.__version__.split(".")[0]) >= 7:

    def pytest_ignore_collect(collection_path):
        return _ignored(collection_path)
else:

    def pytest_ignore_collect(path):
        return _ignored(path)


def _with_time_limit():
    with watch.time_limit(pytest.fail):
        yield


def _runs_whole(config):
    """Whether the project has a threshold for coverage, which no part can reach, or sets its tests' order."""
    coverage = getattr(config.pluginmanager.get_plugin("_cov"), "options", None)
    has_threshold = getattr(coverage, "cov_fail_under", None) and not getattr(coverage, "no_cov", False)
    return bool(has_threshold) or any(name in sys.modules for name in ORDERING_PLUGINS)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector):
    if isinstance(collector, pytest.Module):
        with watch.time_limit(pytest.fail, is_test=False):
            yield
    else:
        yield


pytest_runtest_setup = pytest_runtest_call = pytest_runtest_teardown = pytest.hookimpl(hookwrapper=True)(
    _with_time_limit
)


class NotesPlugin:
    def __init__(self, config):
        self.root = str(getattr(config, "rootpath", None) or config.rootdir)
        self.is_worker = hasattr(config, "workerinput")
        self.expected, self.finished, self.rerun, self.failed, self.files = [], set(), set(), set(), {}
        self.seen, self.places = set(), {}
        if self.is_worker:
            watch.pace.deadline = float("inf")

    def file(self, nodeid):
        path = nodeid.partition("::")[0]
        if path not in self.files:
            self.files[path] = watch.in_tree(Path(self.root, path))
        return self.files[path]

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        if watch.FILES is not None:
            items[:] = [item for item in items if watch.is_selected(self.file(item.nodeid), selector(item.nodeid))]

    def pytest_collection_finish(self, session):
        self.expected = [item.nodeid for item in session.items]
        self.places = {} if self.is_worker else {item: index for index, item in enumerate(session.items)}
        watch.pace.runs_whole = _runs_whole(session.config)
        if self.places:
            watch.pace.begin([self.file(node) for node in self.expected])

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item):
        if item in self.places and watch.pace.stops_before(self.places[item]):
            del item.session.items[self.places[item] :]  # This ends pytest's loop, with no error.
            return True
        return None

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids):
        self.expected = list(ids)
        watch.pace.runs_whole = True

    def pytest_collectreport(self, report):
        if not report.passed:
            self.seen.add(report.nodeid)

    def pytest_runtest_logreport(self, report):
        self.seen.add(report.nodeid)
        if report.outcome == "rerun":
            self.rerun.add(report.nodeid)
        elif report.failed:
            self.failed.add(report.nodeid)
        if report.when == "call" or report.failed or report.skipped:
            self.finished.add(report.nodeid)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self):
        """Collecting garbage at exit takes a quarter of a short run, and can change only the exit code."""
        is_part = watch.FILES is not None and miracle_pace.orders().get("quick_exit")
        if (is_part or watch.pace.stopped_at is not None) and hasattr(gc, "freeze"):
            gc.freeze()

    def pytest_unconfigure(self):
        watch.check_imports()
        if not self.is_worker:
            unsteady = self.rerun - self.failed
            tests = {junit_id(node): [self.file(node), selector(node), node in unsteady] for node in self.seen}
            unfinished = [node for node in self.expected[: watch.pace.stopped_at] if node not in self.finished]
            pace = watch.pace.notes(self.expected, lambda node: [junit_id(node), self.file(node), selector(node)])
            watch.write_notes(finish_measuring, runner="pytest", tests=tests, unfinished=unfinished, **pace)
