"""Which uses of a removed name are found. A project is a dictionary here, so nothing is run."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.languages.references import Sources
from bot.proof.integrity import uses_of_removed_names


def sources(files, opened=None):
    def read(path):
        if opened is not None:
            opened.add(path)
        return files.get(path, "")

    def matching(pattern):
        return {path for path, text in files.items() if any(re.search(pattern, line) for line in text.split("\n"))}

    return Sources(frozenset(files), read, matching)


def stale(base, patch, opened=None):
    """In a file's text, `«...»` is only on the base, and `⟦...⟧` only after the patch. None in `patch` deletes."""
    old = {path: re.sub(r"(?s)⟦.*?⟧|[«»]", "", text) for path, text in base.items()}
    new = {path: re.sub(r"(?s)«.*?»|[⟦⟧]", "", text) for path, text in base.items()} | patch
    new = {path: text for path, text in new.items() if text is not None}
    changed = [path for path in {*old, *new} if old.get(path) != new.get(path)]
    uses = uses_of_removed_names(sources(old, opened), sources(new, opened), changed)
    return [f"{use.path}:{use.line} {use.name or use.home}" for use in uses]


PYTHON = {"src/shop/__init__.py": "", "src/shop/tax.py": "«def vat(x): return x\n»def net(x): return x\n"}
CART = "class Cart:\n    «def vat(self): return 1\n    »def net(self): return 2\n"
USER = "src/shop/bill.py"


@pytest.mark.parametrize(
    ("code", "line"),
    [
        ("from shop.tax import vat", 1),
        ("from .tax import (\n    net,\n    vat as v,\n)", 3),
        ("import shop.tax\nshop.tax.vat(1)", 2),
        ("import shop.tax as t\ndef f(): return t.vat(1)", 2),
        ("from . import tax\ndef f(): return [tax.vat(x) for x in ()]\ndef g(tax): pass", 2),
        ("def f():\n    from shop import tax\n    return tax.vat", 3),
        ("from .tax import *\nclass A:\n    def vat(self): return vat(1)", 3),
        ("from .tax import *\n__all__ = ['vat']", 2),
        ("from . import tax\ntry:\n    tax.vat(1)\nexcept ValueError:\n    pass", 3),
        ("«def vat(): pass\n»def f(): return vat()", 1),
        ("«from os import sep as vat\n»x = vat", 1),
        ("«vat = 1\n»__all__ = ['vat']", 1),
        (CART + "    def f(self): return self.vat()", 3),
        ("from .cart import Cart\nclass Big(Cart):\n    def f(self): return self.vat()", 3),
        ("from .cart import Cart\ndef f():\n    cart = Cart()\n    return cart.vat()", 4),
        ("from .cart import Cart\ndef f(cart: Cart): return cart.vat()", 2),
        ("from .cart import Cart\nCart.vat", 2),
        ("⟦from .tax import vat⟧", 1),
    ],
)
def test_python_uses_are_found(code, line):
    assert stale(PYTHON | {"src/shop/cart.py": CART, USER: code}, {}) == [f"{USER}:{line} vat"]


@pytest.mark.parametrize(
    "code",
    [
        "from .other import vat\nvat(1)",
        "from .tax import *\ndef f(vat): return vat",
        "from .tax import *\nx = [vat for vat in ()], lambda vat: vat",
        "from .tax import *\nfrom decimal import *\nvat(1)",
        "from . import tax\ndef f(tax): return tax.vat",
        "from . import tax\nx.tax.vat, tax.net.vat, 'tax.vat'  # tax.vat",
        "from . import tax\ntax.vat = 1\ntax.vat",
        "from . import tax\nif hasattr(tax, 'vat'):\n    tax.vat(1)",
        "try:\n    from .tax import vat\nexcept ImportError:\n    vat = None\nvat",
        "from .tax import never_there",
        "«vat = 1\n»class A:\n    vat = 1\n    def f(self, rate=vat): pass",
        "«def round(x): pass\n»round(1)",
        "«vat = 1\n»def f():\n    global vat\n    vat = 2\nvat",
        "«def vat(): pass\n»⟦from .other import vat\n⟧vat()",
        CART.replace("Cart", "Cart(dict)") + "    def f(self): return self.vat()",
        CART + "    def f(self): return self.vat()\nclass Big(Cart):\n    def vat(self): pass",
        CART + "    def f(self): return self.vat\n    def __init__(self): self.vat = 1",
        CART + "    def f(self): return self.vat\n    def __getattr__(self, name): pass",
        CART + "class Other:\n    def f(self): return self.vat()",
        CART + "def f(x):\n    cart = Cart()\n    cart = x\n    return cart.vat()",
    ],
)
def test_python_namesakes_and_guarded_uses_are_not(code):
    assert stale(PYTHON | {"src/shop/other.py": "def vat(x): pass", USER: code}, {}) == []


@pytest.mark.parametrize("instead", ["from .other import vat", "from .other import *", "def __getattr__(name): pass"])
def test_a_python_name_may_be_provided_in_another_way(instead):
    patch = {"src/shop/tax.py": instead, "src/shop/other.py": "def vat(x): pass"}

    assert stale(PYTHON | {USER: "from .tax import vat"}, patch) == []


@pytest.mark.parametrize(
    ("files", "patch", "found"),
    [
        ({"src/shop/__init__.py": "from .tax import vat"}, {}, ["src/shop/__init__.py:1 vat"]),
        ({"src/shop/__init__.py": "from .tax import *", "run.py": "from shop import vat"}, {}, ["run.py:1 vat"]),
        ({"src/shop/__init__.py": "«from .tax import net»", "run.py": "import shop\nshop.net"}, {}, ["run.py:2 net"]),
        ({"pyproject.toml": '[project.scripts]\nvat = "shop.tax:vat"'}, {}, ["pyproject.toml:2 vat"]),
        ({"run.py": "import shop.tax"}, {"src/shop/tax.py": None}, ["run.py:1 src/shop/tax.py"]),
        (
            {"src/shop/__init__.py": "from . import tax"},
            {"src/shop/tax.py": None},
            ["src/shop/__init__.py:1 src/shop/tax.py"],
        ),
        ({"a.py": "", "run.py": "import a"}, {"a.py": None}, ["run.py:1 a.py"]),
        ({"a.py": "", "run.py": "import a"}, {"a.py": None, "a/__init__.py": ""}, []),
        ({"a.py": "", "run.py": "import a"}, {"a.py": None, "src/a.py": ""}, []),
        ({"a.py": "", "run.py": "import a"}, {"a.py": None, "a.pyx": ""}, []),
        ({"a.py": "", "run.py": "import a"}, {"a.py": None, ".gitignore": "/a.py"}, []),
        ({"six.py": "", "run.py": "import six"}, {"six.py": None, "requirements.txt": "six>=1"}, []),
        ({"a.py": "", "run.py": "import a"}, {"a.py": None, "more/a.py": ""}, ["run.py:1 a.py"]),
        ({"a.py": "", "run.py": "import a"}, {"a.py": None, "more/a.py": "", "pytest.ini": "pythonpath = more"}, []),
        ({"json.py": "", "run.py": "import json"}, {"json.py": None}, []),
        ({"tools/tax.py": "vat = 1", "tools/run.py": "from tax import vat"}, {}, []),
    ],
)
def test_python_modules_are_followed(files, patch, found):
    assert stale(PYTHON | files, patch) == found


JAVASCRIPT = {
    "src/tax.ts": "«export function vat(x) {}\nexport default 1;\n»export const net = (vat) => vat;\n",
    "src/old.js": "function net() {}\nmodule.exports = { «vat() {}, »net };\n",
    "src/dots.js": "«exports.vat = 1;\n»exports.net = 2;\n",
    "src/index.ts": "export * from './tax';\n",
    "src/other.js": "export const vat = 1;\n",
}
CLASS = "class Cart {\n  «vat() {}\n  »net() { return this.vat(); }\n}\n"


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("import { net, vat as v } from './tax.js';", "1 vat"),
        ("import type { vat } from '@/tax';", "1 vat"),
        ("import tax from './tax';", "1 default"),
        ("import * as tax from './tax';\nconst f = () => `${tax.vat(1)}`;", "2 vat"),
        ("import { vat } from '.';", "1 vat"),
        ("export { vat } from './tax';", "1 vat"),
        ("const { net, vat: v } = require('./old');", "1 vat"),
        ("const old = require('./old.js');\nfunction f() { old.vat(); }", "2 vat"),
        ("require('./dots').vat;", "1 vat"),
        ("import old from './old.js';\nold.vat();", "2 vat"),
        ("async function f() { const { vat } = await import('./tax'); }", "1 vat"),
        ("«function vat() {}\n»export const f = () => vat();\nfunction g(vat) {}", "1 vat"),
        ("«const vat = 1;\n»module.exports = { vat };", "1 vat"),
        ("«const vat = 1;\n»export { vat };", "1 vat"),
        ("«import { vat } from './other.js';\n»export default vat;", "1 vat"),
        ("«const Vat = 1;\n»export default <Vat />;", "1 Vat"),
        ("«type Vat = 1;\n»export let a: Vat;", "1 Vat"),
        (CLASS, "2 vat"),
    ],
)
def test_javascript_uses_are_found(code, found):
    assert stale(JAVASCRIPT | {"src/bill.tsx": code}, {}) == [f"src/bill.tsx:{found}"]


@pytest.mark.parametrize(
    "code",
    [
        "import { vat } from './other.js';\nimport { net } from './tax';",
        "import { vat } from 'tax';",
        "import { neverThere } from './tax';",
        "import * as tax from './tax';\nconst f = (tax) => tax.vat; x.tax.vat; 'tax.vat'; // tax.vat",
        "const old = require('./old');\nif (old.vat) old.vat();",
        "const old = require('./old');\nold.vat = 1; old.vat;",
        "const { vat = 1 } = require('./old');",
        "try { require('./old').vat; } catch {}",
        "«function vat() {}\n»export function f({ vat }) { return vat; }\nx.vat; x = { vat: 1 };",
        "«function vat() {}\n»export function f() { for (const vat of []) vat; try {} catch (vat) {} }",
        "«function vat() {}\n»⟦import { vat } from './other.js';\n⟧vat();",
        "«const label = 1;\n»export default <label></label>;",
        "«const vat = 1;\n»export type A = [vat: number]; export type B = { [vat in 'a']: 1 };",
        "«const vat = 1;\n»const a = 1; export { a as vat };",
        "«type T = 1;\n»export function f<T>(a: T) {}\nexport type U<T> = T;",
        "«function structuredClone() {}\n»export default structuredClone(1);",
        "«import { ref } from 'vue';\n»export default ref(1);",
        CLASS.replace("Cart", "Cart extends Base"),
        CLASS + "class Big extends Cart { vat() {} }",
        CLASS + "Cart.prototype.vat = () => 1;",
    ],
)
def test_javascript_namesakes_and_guarded_uses_are_not(code):
    assert stale(JAVASCRIPT | {"src/bill.tsx": code}, {}) == []


@pytest.mark.parametrize(
    ("patch", "found"),
    [
        ({"a.js": None}, ["run.js:1 a.js"]),
        ({"a.js": "// ... rest unchanged ..."}, ["run.js:1 vat"]),
        ({"a.js": "export const net = a |> b;"}, ["run.js:1 vat"]),
        ({"a.js": "export unknown vat = a |> b;"}, []),
        ({"b.json": None}, ["run.js:2 b.json"]),
        ({"a.js": None, "a.ts": "export const vat = 1;"}, []),
        ({"a.js": None, "a/index.js": "exports.vat = 1;"}, []),
        ({"a.js": None, ".gitignore": "a.js"}, []),
        ({"a.js": "module.exports = { ...require('tax') };"}, []),
        ({"a.js": "Object.assign(exports, {});"}, []),
        ({"a.js": "export * from 'tax';"}, []),
        ({"a.js": "export const { vat } = {};"}, []),
    ],
)
def test_javascript_modules_are_followed(patch, found):
    user = "const { vat } = require('./a');\nrequire('./b.json');"

    assert stale({"a.js": "exports.vat = 1;", "b.json": "{}", "run.js": user}, patch) == found


RUBY = "module Shop\n  «VAT = 1\n  class Rate; end\n  class Set; end\n  def self.vat; end\n  »NET = 1\nend\n"


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("puts Shop::VAT", ["1 Shop::VAT"]),
        ("module Shop\n  class Bill\n    def f = Rate.new\n  end\nend", ["3 Rate"]),
        ("Shop.vat", ["1 Shop::vat"]),
        ("require_relative 'gone'", ["1 lib/gone.rb"]),
        ("puts VAT, Other::VAT, 'Shop::VAT', other.vat # Shop::VAT", []),
        ("module Shop\n  VAT = 2\nend\nShop::VAT", []),
        ("module Shop\n  Set.new\nend", []),
        ("Shop::VAT if defined?(Shop::VAT)", []),
        ("Shop.const_set(:VAT, 1)\nShop::VAT", []),
        ("begin\n  require_relative 'gone'\nrescue LoadError\nend", []),
    ],
)
def test_ruby_constants_and_required_files(code, found):
    files = {"lib/shop.rb": RUBY, "lib/gone.rb": "", "lib/bill.rb": code}

    assert stale(files, {"lib/gone.rb": None}) == [f"lib/bill.rb:{each}" for each in found]


def test_only_files_that_name_the_removed_name_and_its_module_are_read():
    others = {"src/shop/a.py": "vat = 1", "src/shop/b.py": "from .tax import net", USER: "from .tax import vat"}
    opened = set()

    stale(PYTHON | others, {}, opened)

    assert opened == {"src/shop/tax.py", USER}


NAMES = st.sets(st.sampled_from(["vat", "net", "gross", "total"]))
FORMS = [
    ("py", "def {}(): pass\n", "from tax import {}\n", "def f({0}): return {0}\n"),
    ("js", "export function {}() {{}}\n", "import {{ {} }} from './tax.js';\n", "x = ({0}) => {0};\n"),
]


@given(st.sampled_from(FORMS), NAMES, NAMES, NAMES, NAMES)
def test_exactly_the_names_that_are_removed_and_imported_are_found(form, old, new, imported, namesakes):
    suffix, definition, use, namesake = form

    def written(pattern, names):
        return "".join(map(pattern.format, sorted(names)))

    user = written(use, imported) + written(namesake, namesakes)
    base = {f"tax.{suffix}": written(definition, old), f"bill.{suffix}": user}

    found = stale(base, {f"tax.{suffix}": written(definition, new)})

    assert {each.split()[1] for each in found} == (old - new) & imported


@given(st.sampled_from(["py", "ts", "js", "rb"]), st.data())
def test_any_text_is_read_without_an_error(suffix, data):
    words = r"import export from require class def await const vat try A * . = , : ( ) { } < > './a' a"
    text = st.lists(st.sampled_from([*words.split(), "\n", "\0"]), max_size=12).map(" ".join)

    stale({f"a.{suffix}": data.draw(text), f"b.{suffix}": data.draw(text)}, {f"a.{suffix}": data.draw(text)})
