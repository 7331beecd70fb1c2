"""Tiny projects, each with one wrong expression and the test that shows it."""

import subprocess
from dataclasses import dataclass

from tests.support.projects import CALC, ISSUE, NEW_TEST


@dataclass(frozen=True)
class Task:
    issue: str
    files: dict[str, str]
    source: str
    old: str
    new: str
    test_file: str
    test: str
    command: str

    @property
    def fixed_source(self):
        return self.files[self.source].replace(self.old, self.new)

    def is_solved_in(self, project, env):
        expected = {self.source: self.fixed_source, self.test_file: self.test}
        edited = all((project / name).is_file() and (project / name).read_text() == expected[name] for name in expected)
        return edited and not subprocess.run(self.command.split(), cwd=project, env=env, capture_output=True).returncode


def _node_test(name, check):
    imports = 'import assert from "node:assert";\nimport test from "node:test";\nimport { last } from "../list.js";\n'
    return f'{imports}\ntest("{name}", () => assert.equal({check}));\n'


TASKS = {
    "pytest": Task(ISSUE, CALC, "calc.py", "a - b", "a + b", "tests/test_add.py", NEW_TEST, "python -m pytest -q"),
    "node": Task(
        issue="last() is always undefined\n\n`last([1, 2])` should return 2.",
        files={
            "package.json": '{"type": "module", "scripts": {"test": "node --test"}}\n',
            "list.js": "export const last = (items) => items[items.length];\n",
            "test/empty.test.js": _node_test("an empty list has no last item", "last([]), undefined"),
        },
        source="list.js",
        old="items.length",
        new="items.length - 1",
        test_file="test/last.test.js",
        test=_node_test("last gives the last item", "last([1, 2]), 2"),
        command="node --test",
    ),
}
