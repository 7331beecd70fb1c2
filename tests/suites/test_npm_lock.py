import json

import pytest

from bot.languages.manifests import changes_build

INNER = {"version": "2.0.0", "integrity": "sha512-b", "resolved": "https://one.invalid/b.tgz"}
FIRST_FORMAT = {"lockfileVersion": 1, "dependencies": {"a": {"version": "1.0.0", "dependencies": {"b": INNER}}}}


@pytest.mark.parametrize(
    ("edit", "matters"),
    [
        ({"resolved": "https://two.invalid/b.tgz", "license": "MIT"}, False),
        ({"version": "2.0.1"}, True),
        ({"integrity": "sha512-other"}, True),
        ({"integrity": None}, True),
    ],
)
def test_a_lock_that_npm_wrote_again_matters_only_if_it_installs_something_else(edit, matters):
    packages = {"": {}, "node_modules/a": {"version": "1.0.0"}, "node_modules/a/node_modules/b": INNER | edit}
    old, new = (json.dumps(lock).encode() for lock in (FIRST_FORMAT, {"lockfileVersion": 3, "packages": packages}))

    assert changes_build("package-lock.json", old, new) == matters
