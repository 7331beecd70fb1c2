"""Projects that need the package `tiny`. In each, `add` subtracts, and a test wants the first release of `tiny`."""

import json

from tests.support.projects import BUGGY

UNITTEST = "import unittest\n\nimport calc\nimport tiny\n\n\nclass Test(unittest.TestCase):\n    def test_{}(self):\n"
PYTHON = {
    "calc.py": BUGGY,
    "tests/__init__.py": "",
    "tests/test_tiny.py": UNITTEST.format("tiny") + "        self.assertEqual(tiny.RELEASE, 0)\n",
}
PYTHON_FIX = {
    "calc.py": BUGGY.replace("a - b", "a + b"),
    "tests/test_add.py": UNITTEST.format("add") + "        self.assertEqual(calc.add(2, 3), 5)\n",
}
WITH_PIP = PYTHON | {"requirements.txt": "tiny==1.0.0\n"}
_NODE_TEST = 'const assert = require("assert");\nrequire("node:test")("{}", () => assert.equal({}));\n'
# The tests of `app` see `calc` only through the workspace's link.
WORKSPACE_FIX = {
    "packages/calc/index.js": "exports.add = (a, b) => a + b;\n",
    "packages/app/test/add.test.js": _NODE_TEST.format("adds", 'require("calc").add(2, 3), 5'),
}


def workspace(link="*", **root):
    app = {"name": "app", "version": "1.0.0", "scripts": {"test": "node --test"}}
    return {
        "package.json": json.dumps({"name": "top", "private": True, "workspaces": ["packages/*"], **root}),
        ".gitignore": "node_modules\n.yarn\n.pnp.*\ndist\n",
        "packages/calc/package.json": json.dumps({"name": "calc", "version": "1.0.0"}),
        "packages/calc/index.js": "exports.add = (a, b) => a - b;\n",
        "packages/app/package.json": json.dumps(app | {"dependencies": {"calc": link, "tiny": "^1.0.0"}}),
        "packages/app/test/tiny.test.js": _NODE_TEST.format("has tiny", 'require("tiny").RELEASE, 0'),
    }
