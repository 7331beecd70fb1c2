"""Which undefined names and lost keywords are found. A project is a dictionary here, so nothing is run."""

import pytest

from bot.proof.integrity import uses_of_undefined_names
from tests.proof.test_removed_names import sources, stale

USER = "shop/bill.py"
BASE = {
    "shop/__init__.py": "",
    "shop/tax.py": "def net(x): return x\n",
    USER: "import sys\n",
    "src/tax.js": "export const net = 1;\n",
}


def undefined(patch, base=None, submodules=()):
    old = BASE | (base or {})
    new = {path: text for path, text in (old | patch).items() if text is not None}
    uses = uses_of_undefined_names(sources(old), sources(new), list(patch), submodules)
    return [f"{use.line} {use.name or use.home}" for use in uses]


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("def f(): return textwrap.fill('')\ndef g(): return textwrap", "2 textwrap"),
        ("def f():\n    import json\ndef g(): return json", "4 json"),
        ("try:\n    vat()\nexcept ValueError:\n    pass", "3 vat"),
        ("from .tax import net, vat", "2 vat"),
        ("from shop.tax import vat", "2 vat"),
        ("from .taxes import net", "2 taxes"),
        ("def f():\n    import shop.taxes", "3 taxes"),
        ("from . import tax, taxes", "2 taxes"),
    ],
)
def test_python_names_and_imports_are_found(code, found):
    assert undefined({USER: f"import sys\n{code}"}) == [found]


@pytest.mark.parametrize(
    "code",
    [
        "import requests.nothing\nfrom os import nothing",
        "from os import *\nvat()",
        "globals()['vat'] = 1\nvat",
        "locals().update(vat=1)\nvat",
        "import builtins\nbuiltins.vat = 1\nvat",
        "def f(a: Vat) -> Vat:\n    b: Vat = 1",
        "try:\n    vat\nexcept NameError:\n    pass",
        "try:\n    vat\nexcept Exception:\n    pass",
        "try:\n    from .taxes import vat\nexcept ImportError:\n    pass",
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from .tax import Vat",
        "PythonFinalizationError, sentinel, unicode, __file__, _('a')",
        "vat  # noqa: F821",
        "def f():\n    global vat\n    vat = 1\nvat",
        "class A:\n    a = [1]\n    b = [x for x in a]\n    def f(self, c=a): return __class__",
        "[y := x for x in ()]\ny\nmatch y:\n    case [a, *b]: a, b",
        "from ._version import version\nfrom . import shop_pb2",
        "from .tax import __doc__",
    ],
)
def test_python_that_may_work_is_not(code):
    assert undefined({USER: f"import sys\n{code}"}) == []


@pytest.mark.parametrize(
    ("code", "base"),
    [
        ("from .made import a", {".gitignore": "made.py"}),
        ("from . import made", {"shop/made.pyx": ""}),
        ("import shop.made", {"shop/made/a.txt": ""}),
        ("import shop.made", {"pyproject.toml": 'module-name = "shop.made"'}),
        ("import shop.made", {"meson.build": "extension_module('made')"}),
        ("import shop.made", {"shop/other.py": "from .made import a"}),
        ("import shop.made", {"shop/__init__.py": "__path__ = extend_path(__path__, __name__)"}),
        ("from .tax import vat", {"shop/tax.py": "def __getattr__(name): pass"}),
        ("from google.cloud import a", {"google/mine/a.py": ""}),
        ("from redis import Redis", {"redis.py": "", "requirements.txt": "redis>=5"}),
        ("import sys\nvat", {USER: "import sys\nrate"}),
        ("import sys\nvat", {"shop/other.py": "import sys\nvat"}),
        ("from .tax import vat\nimport sys", {USER: "from .tax import vat"}),
        ("RATE = BASE_RATE", {}),
    ],
)
def test_python_that_the_project_explains_is_not(code, base):
    assert undefined({USER: code}, base) == []


def test_a_removed_name_is_not_also_undefined():
    assert undefined({USER: "import os\nsys.exit()"}) == []


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("import { net } from './Tax.js';", ["1 src/Tax.js"]),
        ("\nimport '../tax';", ["2 tax"]),
        ("const { net } = require('./taxes');", ["1 src/taxes"]),
        ("import { net, vat } from './tax.js';", ["1 vat"]),
        ("export { vat } from './tax';", ["1 vat"]),
        ("import { net } from './tax'; import a from 'a'; import b from '@/b'; import c from './tax?raw';", []),
        ("import type { A } from './types';", []),
        ("import a from '../dist/a.js'; import b from '../../b.js'; import c from './tree.gen';", []),
        ("try { require('./local'); } catch {}\nif (a) require('./local');", []),
    ],
)
def test_javascript_imports(code, found):
    assert undefined({"src/bill.ts": code}) == found


@pytest.mark.parametrize(
    "base",
    [
        {".gitignore": "made/"},
        {"src/made": "../elsewhere"},
        {"src/made/a.pegjs": ""},
        {"package.json": '"build": "peggy -o src/made/a.js"'},
        {"src/other.js": "import './made/a.js';"},
        {"src/made/a.js": "exports.net = 1;"},
        {"src/made/a.js": "export const net = 1;", "src/made/a.d.ts": "export type vat = 1;"},
    ],
)
def test_javascript_that_the_project_explains_is_not(base):
    assert undefined({"src/bill.ts": "import { vat } from './made/a.js';"}, base) == []


@pytest.mark.parametrize(
    "code",
    [
        "export async function* vat() {}",
        "export declare function vat(): void;",
        "export declare const a: 1, vat: 2;",
        "export abstract class vat {}",
        "export const enum vat {}",
        "export namespace vat.inner {}",
        "export namespace vat {}",
        "export interface vat {}",
        "export type { vat } from 'a';",
        "export import vat = a.b;",
        "export const { a: [vat = 1], ...b } = c;",
        "export let vat;",
        "export * as vat from 'a';",
        "export * from './other';",
        "export { a as 'vat' };",
        "export type * from 'a';",
        "@sealed export class vat {}",
    ],
)
def test_every_form_of_export_counts(code):
    base = {"src/rate.ts": f"export const net = 1;\n{code}", "src/other.js": "exports.vat = 1;"}

    assert undefined({"src/bill.ts": "import { vat } from './rate';"}, base) == []


def test_submodules_and_templates_are_not_judged():
    assert undefined({"a.js": "import './vendor/b.js';", "templates/a.js": "import './b.js';"}, {}, ["vendor"]) == []


FIND = "def find(a, «word»⟦query⟧): pass\n"
CART = "class Cart:\n    def __init__(self, «word»⟦query⟧): pass\n    def find(self, «word»⟦query⟧): pass\n"


@pytest.mark.parametrize(
    ("definition", "code", "is_found"),
    [
        (FIND, "tax.find(1, word=2)", True),
        (FIND, "from .tax import find as f; f(1, word=2)", True),
        (CART, "tax.Cart(word=2)", True),
        (CART, "def f(cart: tax.Cart): cart.find(word=2)", True),
        (FIND, "tax.find(1, 2), tax.find(1, query=2), other.find(word=2)", False),
        (FIND, "def f(tax): tax.find(1, word=2)", False),
        (FIND, "try:\n    tax.find(1, word=2)\nexcept TypeError:\n    pass", False),
        (FIND, "tax.find = other\ntax.find(1, word=2)", False),
        ("⟦@renamed\n⟧" + FIND, "tax.find(1, word=2)", False),
        (FIND + "find = renamed(find)", "tax.find(1, word=2)", False),
        (FIND.replace("query", "**rest"), "tax.find(1, word=2)", False),
        (CART + "cart = Cart(1)", "tax.cart(word=2)", False),
        (CART + "class Big(Cart):\n    def find(self, word): pass", "def f(c: tax.Cart): c.find(word=2)", False),
    ],
)
def test_a_keyword_that_a_function_has_lost(definition, code, is_found):
    files = BASE | {"shop/tax.py": definition, USER: f"from shop import tax\n{code}"}

    assert stale(files, {}) == [f"{USER}:2 word"] * is_found


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("tax.net(1, gross=True)", ["2 gross"]),
        ("tax.net(x=1), sys.exit(gross=True)", []),
        ("try:\n    tax.net(1, gross=True)\nexcept TypeError:\n    pass", []),
    ],
)
@pytest.mark.parametrize("path", [USER, "shop/new.py"])
def test_a_keyword_that_a_function_never_had(path, code, found):
    files = {path: f"import sys; from shop import tax\n{code}"}

    assert undefined(files) == found
    assert undefined(files, base={"shop/elsewhere.py": files[path]}) == []
