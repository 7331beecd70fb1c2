"""Whether JavaScript and TypeScript files parse, and where their references lead."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import cache, cached_property, lru_cache
from pathlib import PurePosixPath
from shlex import quote

from bot.languages.integrity import TreeIntegrity
from bot.languages.javascript.scopes import OWN, JavaScriptModule, grammars_for, members_of, read_tree
from bot.languages.javascript.syntax import JavaScriptSyntax
from bot.languages.references import Found, Nowhere, Place, Reference, Resolver, Sources, is_named
from bot.syntax.tree import Node

_CODE = r"\.([cm]?[jt]s|[jt]sx)$"
_NO_BUNDLE = r"^(?!(.*/)?(dist|node_modules)/|.*\.min\.js$)"
_ENDINGS = ("", ".ts", ".tsx", ".js", ".jsx", ".mjs", ".cjs", ".mts", ".cts", ".d.ts", ".json")
_DECLARED = "(declared)"  # As a place's first name: the file's own scope, and not its exports.
_NEVER_GLOBAL = re.compile(r"[.]|[@~]/|(node:)?(fs|path|os|util|https?|child_process)(/|$)")
# A project may drop its own version of one of these, and use the platform's.
_GLOBAL_NAMES = r"""
    fetch (Request|Response|Headers|Body)(Init|Info)? FormData Blob File(Reader|List)? URL(SearchParams|Pattern)?
    (Weak)?(Map|Set|Ref) Promise(Like)? Symbol Proxy Reflect Object Array(Like|Buffer\w*)? String Number Boolean BigInt
    Date RegExp Function JSON Math Intl Temporal (Aggregate|Type|Range|Syntax|Suppressed)?Error(Options)? Buffer
    (Ui|I)nt\d+\w*Array Abort(Controller|Signal) Text(En|De)coder (Readable|Writable|Transform)Stream \w+Observer
    (Custom|Message|Mouse|Keyboard|Error|Close)?Event(Target|Source)? (HTML|SVG|DOM|CSS|XML)\w* Node(JS|List)? Element
    Document Window Worker WebSocket Message(Channel|Port) Crypto\w* JSX React (set|clear)(Timeout|Interval|Immediate)
    (request|cancel)(AnimationFrame|IdleCallback) queueMicrotask structuredClone atob btoa isNaN isFinite
    parse(Int|Float) (un)?escape (en|de)codeURI\w* crypto performance process console global(This)? window self
    document navigator location history (local|session)Storage undefined require module exports __\w+
    Partial Required Readonly\w* Record Pick Omit Exclude Extract NonNullable NoInfer Awaited Parameters ReturnType
    InstanceType (Async)?(Iterable|Iterator|IterableIterator|Generator|Disposable(Stack)?) PropertyKey (Upp|Low)ercase
    (Unc|C)apitalize describe it test expect assert vi jest (before|after)(Each|All)?
"""
_GLOBALS = re.compile("|".join(_GLOBAL_NAMES.split()))
_OBJECT_MEMBERS = ("toString", "valueOf", "hasOwnProperty", "constructor", "name", "length")
_BUILT = re.compile(r"(^|/)(\.|(dist|build|out|node_modules)(/|$))|generated|\bgen\b|\.node$")
_VARIANT = re.compile(r"\.(d|ios|android|native|web)\.\w+$|\.flow$")  # It may export more than its namesake.
_BUNDLE_BYTES = 200_000
_NEEDS_COMPILER = {"</", "/>", "@"}
# Exits 3 if the project has neither compiler. TypeScript's own parser comes first for its files.
_COMPILE = r"""
const file = require("path").resolve(process.argv[1]), text = require("fs").readFileSync(file, "utf8");
const load = name => { try { return require("module").createRequire(file)(name) } catch { return {} } };
const ts = load("typescript"), esbuild = load("esbuild"), isTyped = /tsx?$/.test(file);
const fail = (line, message) => { console.log(`:${line}: ${message}`); process.exit(1) };
if (ts.createSourceFile && (isTyped || !esbuild.transformSync)) {
  const source = ts.createSourceFile(file, text, ts.ScriptTarget.Latest), [error] = source.parseDiagnostics;
  const line = error && source.getLineAndCharacterOfPosition(error.start).line + 1;
  if (error) fail(line, ts.flattenDiagnosticMessageText(error.messageText));
} else if (esbuild.transformSync && !/\.d\.[cm]?ts$/.test(file)) {
  const loader = !isTyped ? "jsx" : file.endsWith("x") ? "tsx" : "ts";
  const tsconfigRaw = { compilerOptions: { experimentalDecorators: true } };
  try { esbuild.transformSync(text, { loader, tsconfigRaw, logLevel: "silent" }) }
  catch ({ errors: [error] = [] }) { error && error.location ? fail(error.location.line, error.text) : process.exit(3) }
} else process.exit(3);
"""

_parsed = lru_cache(maxsize=128)(JavaScriptModule)  # Most files are the same in both trees.


class JavaScriptResolver(Resolver):
    files = rf"{_NO_BUNDLE}.*{_CODE}"
    importable = rf"{files}|\.(json|s?css|vue|svelte|svg|png)$"
    package_file = "index"
    passes_all_on = r"export (type )?\*"
    endings = (".js", ".ts", ".json", "/index.js")

    def __init__(self, sources: Sources) -> None:
        super().__init__(sources)
        self._read = cache(lambda path: _parsed(path, sources.read(path)))
        self._starred = cache(self._find_starred)

    def offered(self, path: str) -> set[tuple[str, str]]:
        if not re.search(_CODE, path):
            return set()
        module = self._read(path)
        members = (f"{owner}.{name}" for owner, node in module.classes.items() for name in members_of(node))
        exports = {("", "from" if name == "default" else name) for name in (*module.exports, *self._starred(path))}
        return exports | {(name, "") for name in (*module.meanings, *members)}

    def references(self, path: str) -> Iterable[Reference]:
        return self._read(path).references()

    def module(self, path: str, reference: Reference) -> Found:
        name = reference.module.partition("?")[0]
        if reference.module == OWN:
            return Place(path, (_DECLARED,))
        if name.startswith(("@/", "~/")):  # The usual aliases for a package's source folder.
            packages = (
                each for each in PurePosixPath(path).parents if str(each / "package.json") in self.sources.paths
            )
            package = next(packages, PurePosixPath())
            found = [self._file(f"{package}/{below}/{name[2:]}") for below in ("src", "app", ".")]
            return next((each for each in found if each is not Nowhere.MISSING), Nowhere.MISSING)
        return self._file(f"./{path}/../{name}") if re.match(r"\.\.?(/|$)", name) else Nowhere.UNKNOWN

    def member(self, place: Place, name: str) -> Found:
        if not re.search(_CODE, place.path) or name == "*":
            return Nowhere.UNKNOWN
        module = self._read(place.path)
        if place.names == (_DECLARED,):
            return self._declared(place.path, name)
        if place.names:
            return self._class_member(place, name)
        if name in module.exports:
            found = self.follow(place.path, meaning)[-1] if (meaning := module.exports[name]) else None
            return found if isinstance(found, Place) else Place(place.path, (name,))
        if name == "default" and module.is_commonjs:
            return place
        starred = self._starred(place.path)
        may_exist = module.is_open or name in module.unsure or "*" in starred
        return starred.get(name, Nowhere.UNKNOWN if may_exist else Nowhere.MISSING)

    def required(self, path: str) -> Iterable[Reference]:
        return (each for each in self._read(path).required() if re.fullmatch(r"\.\.?(/[\w./-]*)?", each.module))

    def lacks(self, path: str, reference: Reference) -> Place | None:
        home, *rest = self.follow(path, reference)
        if home is Nowhere.MISSING:
            target = posixpath.normpath(f"./{path}/../{reference.module}")
            source = re.sub(r"\.\w+$", "", target)  # Such as a grammar or a style sheet that it is compiled from.
            is_made = _BUILT.search(target) or source in self._stems or self.sources.matching(r'"rootDirs"')
            return None if is_made or is_named(self.sources, target) else Place(target)
        if not isinstance(home, Place) or rest != [Nowhere.MISSING] or reference.names == ("default",):
            return None
        module, stem = self._read(home.path), home.path.rpartition(".")[0]
        has_variants = any(each.startswith(f"{stem}.") and _VARIANT.search(each) for each in self.sources.paths)
        is_plain = module.exports and not module.is_commonjs and not has_variants and not _BUILT.search(home.path)
        return Place(home.path, reference.names) if is_plain else None

    def _file(self, target: str) -> Found:
        target = posixpath.normpath(target)
        stems = (target, re.sub(r"\.[cm]?jsx?$", "", target), posixpath.normpath(f"{target}/index"))
        typed = (stems[1] + ending for ending in _ENDINGS if "ts" in ending)
        files = [*(target + ending for ending in _ENDINGS), *typed, *(stems[2] + ending for ending in _ENDINGS[1:])]
        is_package = posixpath.normpath(f"{target}/package.json") in self.sources.paths
        if file := next((file for file in files if file in self.sources.paths), None):
            return Nowhere.UNKNOWN if is_package and file.startswith(stems[2]) else Place(file)
        return Nowhere.UNKNOWN if is_package or {target, stems[2]} & self._stems else Nowhere.MISSING

    @cached_property
    def _stems(self) -> set[str]:
        """A bundler may add other endings, as in `button.ios.js`."""
        return {re.sub(r"(?<=\w)\.[^/]*$", "", path) for path in self.sources.paths}

    def _find_starred(self, path: str) -> dict[str, Place]:
        """The names that `export *` passes on. `*` stands for names that cannot be listed."""
        names: dict[str, Place] = {}
        for source in (self.module(path, star) for star in self._read(path).stars):
            if not isinstance(source, Place) or not re.search(_CODE, source.path) or self._read(source.path).is_open:
                names["*"] = Place(path)
            else:
                names |= self._starred(source.path)
                names |= {"*": Place(path)} if self._read(source.path).unsure else {}
                names |= {
                    name: Place(source.path, (name,)) for name in self._read(source.path).exports.keys() - {"default"}
                }
        return names

    def _declared(self, path: str, name: str) -> Found:
        module = self._read(path)
        if name in module.meanings:  # A package's names may be global too, as a test runner's are.
            meaning = module.meanings[name]
            return (
                Nowhere.UNKNOWN
                if meaning and not _NEVER_GLOBAL.match(meaning.module)
                else Place(path, (_DECLARED, name))
            )
        return Nowhere.UNKNOWN if _GLOBALS.fullmatch(name) else Nowhere.MISSING

    def _class_member(self, place: Place, name: str) -> Found:
        node = self._read(place.path).classes.get(place.names[-1]) if place.names[:-1] == (_DECLARED,) else None
        if node and name in members_of(node):
            return Place(place.path, (*place.names, name))
        is_plain = node and not any(part.type in ("class_heritage", "decorator") for part in node.children)
        return Nowhere.MISSING if is_plain and name not in _OBJECT_MEMBERS else Nowhere.UNKNOWN

    def is_provided_otherwise(self, path: str, lost: Place, holder: Place, name: str) -> bool:
        word, text = re.escape(name), self.sources.read(path)
        if holder.names == (_DECLARED,):
            is_module = re.search(r"(?m)^\s*(import|export)\b|\brequire\(|\bexports\b", text)
            declaring = self.sources.matching(
                rf"\b(function|class|var|let|const|type|interface|enum|namespace) {word}\b"
            )
            return (
                any(not is_module or re.search(r"(?m)^declare ", self.sources.read(each)) for each in declaring)
                or bool(
                    self.sources.matching(rf"\b(global|globalThis|window|self)\.{word} *=|/\* *globals? .*\b{word}\b")
                )
                or any(each.startswith("nuxt.config") for each in map(posixpath.basename, self.sources.paths))
            )
        if not holder.names:
            return re.search(rf"\.{word} *=(?!=)", text) is not None
        owner = re.escape(holder.names[-1])
        mixed_in = rf"\.{word} *=(?!=)|(extends|interface) {owner}\b|\b{owner}\.prototype\b"
        return bool(
            self.sources.matching(mixed_in) or re.search(rf"\(this,|this\[|constructor\([^{{]*\b{word}\b", text)
        )


class JavaScriptIntegrity(TreeIntegrity):
    resolver = JavaScriptResolver

    def __init__(self) -> None:
        super().__init__(tool_error=r"(?m)^(\[stdin\])?:(?P<line>\d+)(: |\n(?s:.*?)^SyntaxError: )(?P<message>.+)")

    def grammars(self, path: str) -> Sequence[str]:
        return grammars_for(path)

    def is_doubtful(self, path: str, content: bytes) -> bool:
        if super().is_doubtful(path, content):
            return True
        is_written = len(content) < _BUNDLE_BYTES and re.search(_NO_BUNDLE, path) is not None
        return is_written and _has_early_error(read_tree(path, content.decode(errors="replace")))

    def command(self, path: str, text: str) -> str:
        file = quote(f"./{path}")
        if re.search(r"@flow\b", text):
            return ""
        if path.endswith(("ts", "x")) or not _NEEDS_COMPILER.isdisjoint(read_tree(path, text).words()):
            return f"node --input-type=commonjs -e {quote(_COMPILE)} {file}"
        module = f"node --input-type=module --check < {file}"
        if re.search(r"(?m)^\s*(import|export)\b(?!\()", text):
            return module
        return f"node --input-type=commonjs --check < {file} || {module}"


def _has_early_error(root: Node) -> bool:
    """Two common errors that the grammar accepts: a name that is declared twice, and `await` without `async`."""
    for node in root.walk():
        if node.type in ("program", "statement_block"):
            statements = [each.child("declaration") or each for each in node.named]
            lexical = [part for each in statements if each.type == "lexical_declaration" for part in each.named]
            named = [each for each in statements if each.type in ("class_declaration", "function_declaration")]
            imported = [
                part
                for each in statements
                for part in each.walk(("statement_block",))
                if part.type == "import_specifier"
            ]
            names = [name.text for each in (*lexical, *named) if (name := each.child("name"))]
            names += [each.named[-1].text for each in imported]
            if len(names) > len(set(names)):
                return True
        elif node.type in JavaScriptSyntax.functions and not any(part.type == "async" for part in node.children):
            inside = (each for part in node.children for each in part.walk(JavaScriptSyntax.functions))
            if any(each.type == "await_expression" for each in inside):
                return True
    return False
