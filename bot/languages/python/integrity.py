"""Whether Python files parse, and where their references lead."""

import ast
import posixpath
import re
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from pathlib import PurePosixPath
from shlex import quote
from typing import Self

from bot.languages.integrity import Integrity, line_at
from bot.languages.python.scopes import INSTANCE, PythonModule
from bot.languages.references import Found, Nowhere, Place, Reference, Resolver, Sources, StaleUse, is_named
from bot.syntax.base import UNREADABLE

_MANIFEST = r"(^|/)(pyproject\.toml|setup\.cfg|setup\.py)$"
_ENTRY_POINT = re.compile(r"""(?m)^[^#\n]*?= *["']?([\w.]+):([\w.]+)""")
_PLAIN_BASES = ("abc.ABC", "typing.Generic")
_PLAIN_DECORATOR = re.compile(r"(\w+\.)?(dataclass|final)\b")
_MAKES_MEMBERS = re.compile(r"__getattr(ibute)?__|__dict__|__slots__|__new__|__init_subclass__|setattr|\bvars\(")
_OPEN_MODULE = re.compile(r"import \*|sys\.modules|__path__|__dict__|\blocals\(\)(\[|\.update)|f_globals|\bexecfile\(")
_BUILD_FILE = re.compile(r"(^|/)(setup\.py|\w*build\.py|meson\.build|CMakeLists\.txt|Cargo\.toml)$|\.(rs|c|cc|cpp)$")
_OTHER_DIALECT = re.compile(r"\.pyx$|py_?3_?\d\d")  # Cython, or code for one version that is loaded only there.
_CERTAIN = re.compile(r"'.' was never closed|unmatched '|closing parenthesis|unterminated triple")
_IMPORT = re.compile(r"(?m)^(?:from|import) (?:.*\([^)]*|.*)")
_PYTHON = '"$(command -v python || command -v python3)"'
_COMPILE = """
import sys
try: compile(open(sys.argv[1], "rb").read(), "", "exec")
except SyntaxError as error: sys.exit(":%s: %s" % (error.lineno or 1, error.msg))
"""

_parsed = lru_cache(maxsize=128)(PythonModule)  # Most files are the same in both trees.


class PythonResolver(Resolver):
    files = rf"\.py$|{_MANIFEST}"
    importable = r"\.py$"
    package_file = "__init__"
    passes_all_on = r"import \*"
    endings = (".py", "/__init__.py")

    def __init__(self, sources: Sources) -> None:
        super().__init__(sources)
        self._read = cache(lambda path: _parsed(sources.read(path)))
        self._roots = cache(self._find_roots)
        self._starred = cache(self._find_starred)

    @cached_property
    def _folders(self) -> set[str]:
        return {str(folder) for path in self.sources.paths if path.endswith(".py") for folder in _parents(path)}

    def offered(self, path: str) -> set[tuple[str, str]]:
        module = self._read(path)
        members = {(name, f".{member}") for name, node in module.classes.items() for member in module.members(node)}
        names = {("", name) for name in (*module.meanings, *self._starred(path))}
        return members | names | {("*", name) for name in module.public or module.meanings}

    def references(self, path: str) -> Iterable[Reference]:
        text = self.sources.read(path)
        for found in _ENTRY_POINT.finditer(text) if re.search(_MANIFEST, path) else ():
            yield Reference(found[1], tuple(found[2].split(".")), line_at(text, found.end()))
        if path.endswith(".py"):
            yield from self._read(path).references()

    def may_lead_to(self, reference: Reference, words: Collection[str]) -> bool:
        return any(name in words or f".{name}" in words for name in (*reference.module.split("."), *reference.names))

    def module(self, path: str, reference: Reference) -> Found:
        name = reference.module.lstrip(".")
        if not reference.module:
            return Place(path)
        if level := len(reference.module) - len(name):
            return self._file(posixpath.join(path, *[".."] * level, *name.split(".")))
        top = name.partition(".")[0]
        if top in sys.stdlib_module_names:
            return Nowhere.UNKNOWN
        roots = self._roots(top)
        near = [f"{folder}/{below}" for folder in _parents(path) for below in ("", "src", "lib")]
        chosen = [root for root in map(posixpath.normpath, near) if root in roots]
        packages = [root for root in roots if self._is_package(f"{root}/{top}")]
        found = [self._file(posixpath.join(root, *name.split("."))) for root in chosen or packages]
        if not found:
            return Nowhere.MISSING
        found = [each for each in found if each is not Nowhere.MISSING] or [Nowhere.MISSING]
        return found[0] if chosen or len(found) == 1 else Nowhere.UNKNOWN

    def member(self, place: Place, name: str) -> Found:
        if place.names:
            return self._class_member(place, name)
        module = self._read(place.path)
        meaning = module.meanings.get(name)
        if meaning and not (meaning.names == (name,) and self.module(place.path, meaning) == place):
            found = self.follow(place.path, meaning)[-1]
            return found if isinstance(found, Place) else Place(place.path, (name,))
        if name in module.meanings and not meaning:
            return Place(place.path, (name,))
        starred = self._starred(place.path)
        if name in starred:
            found = self.member(starred[name], name)
            return found if isinstance(found, Place) else Nowhere.UNKNOWN
        folder, _, file = f"./{place.path}".rpartition("/")
        found = self._file(f"{folder}/{name}") if file == "__init__.py" else Nowhere.MISSING
        is_open = module.makes_names or "*" in starred or name in ("*", INSTANCE)
        return Nowhere.UNKNOWN if found is Nowhere.MISSING and is_open else found

    def required(self, path: str) -> Iterable[Reference]:
        return self._read(path).required() if path.endswith(".py") else ()

    def lacks(self, path: str, reference: Reference) -> Place | None:
        if self.follow(path, reference)[-1] is not Nowhere.MISSING:
            return None
        dotted = reference.module.lstrip(".")
        home = self.module(path, Reference(reference.module.removesuffix(dotted) or dotted.partition(".")[0]))
        steps = [*filter(None, dotted.split(".")), *reference.names]
        if not isinstance(home, Place) or (
            reference.module[:1].isidentifier() and not self._is_own(path, steps.pop(0))
        ):
            return None
        for name in steps:
            if not isinstance(found := self.member(home, name), Place):
                is_certain = found is Nowhere.MISSING and not self._may_get(home.path, name, bool(reference.module))
                return Place(home.path, (name,)) if is_certain else None
            home = found
            if home.names:
                break
        return None

    def _is_own(self, path: str, top: str) -> bool:
        """Not a namespace that others share, or a namesake of a dependency."""
        home = self.module(path, Reference(top))
        if not isinstance(home, Place) or home.path not in self.sources.paths or home.path == path:
            return False
        root = re.sub(rf"((src|lib)/)?{top}(/__init__)?\.py$", "", home.path)
        return path.startswith(root) and not self._is_dependency(top)

    def _may_get(self, path: str, name: str, is_imported: bool) -> bool:
        """Whether a module may get this name from other code, or from the build."""
        if name.startswith("__") or _OPEN_MODULE.search(self.sources.read(path)):
            return True
        if is_imported and path.endswith("__init__.py"):
            stem = path.removesuffix("__init__.py") + name
            if re.search(r"^_|_pb2|_rc$|^ui_|_ui$", name) or any(
                each.startswith((f"{stem}.", f"{stem}/")) for each in self.sources.paths
            ):
                return True
            if any(map(_BUILD_FILE.search, self.sources.mentioning([name]))) or is_named(self.sources, stem):
                return True
        set_outside = rf"(builtins|setattr|globals).*\b{name}\b|(?<!self)\.{name} *=(?!=)"
        return bool(self.sources.matching(rf"{set_outside}|(setattr|vars)\(_*builtins|builtins_*(\.__dict__|\[)"))

    def stale_keywords(self, old: Self, path: str) -> Iterator[StaleUse]:
        before, now = (old._read(path).signatures, self._read(path).signatures) if path.endswith(".py") else ({}, {})
        lost = {names: gone for names in before.keys() & now.keys() if (gone := before[names] - now[names])}
        users = self.sources.mentioning(word for each in lost.values() for word in each)
        for user in sorted(users & self.sources.mentioning(names[-1] for names in lost)):
            with suppress(*UNREADABLE):
                for called, keyword in self._read(user).keywords_passed() if user.endswith(".py") else ():
                    for names in (each for each in lost if each[-1] == called.names[-1] and keyword in lost[each]):
                        if self.follow(user, called)[-1] == Place(path, names) and not self._is_replaced(names):
                            yield StaleUse(user, called.line, keyword, path, ".".join(names))

    def unknown_keywords(self, old: Self, path: str) -> Iterator[StaleUse]:
        for called, keyword in self._read(path).keywords_passed() if path.endswith(".py") else ():
            place = self.follow(path, called)[-1]
            if not isinstance(place, Place) or keyword in self._read(place.path).signatures.get(place.names, [keyword]):
                continue
            if not self._is_replaced(place.names) and not old._passes(keyword, called.names[-1]):
                yield StaleUse(path, called.line, keyword, place.path, ".".join(place.names))

    def _passes(self, keyword: str, function: str) -> bool:
        """Whether any file has such a call. A patch that only moves it is not to blame."""
        files = (path for path in self.sources.mentioning([keyword]) if path.endswith(".py"))
        calls = (call for path in files for call in self._read(path).keywords_passed())
        return any((called.names[-1], passed) == (function, keyword) for called, passed in calls)

    def _is_replaced(self, names: tuple[str, ...]) -> bool:
        """Other code may assign a function, and a subclass may override a method."""
        defining = rf"\bdef {names[-1]}\("
        texts = map(self.sources.read, self.sources.matching(defining) if len(names) > 1 else ())
        return len(re.findall(defining, "".join(texts))) > 1 or bool(self.sources.matching(rf"\.{names[-1]} *=(?!=)"))

    def _file(self, stem: str) -> Found:
        stem, paths = posixpath.normpath(stem), self.sources.paths
        package = posixpath.normpath(f"{stem}/__init__.py")
        if file := next((file for file in (package, f"{stem}.py") if file in paths), None):
            return Place(file)
        if any(f"{stem}.{suffix}" in paths for suffix in ("pyi", "pyx", "c", "cpp", "so", "py.in")):
            return Nowhere.UNKNOWN
        if stem in self._folders:  # A namespace package.
            return Place(package)
        parent = self._file(posixpath.dirname(stem)) if posixpath.dirname(stem).strip("./") else None
        is_aliased = isinstance(parent, Place) and re.search(
            r"sys\.(modules|meta_path)", self.sources.read(parent.path)
        )
        return Nowhere.UNKNOWN if is_aliased else Nowhere.MISSING

    def _is_package(self, folder: str) -> bool:
        return posixpath.normpath(f"{folder}/__init__.py") in self.sources.paths

    def _find_roots(self, top: str) -> list[str]:
        """The folders from which this name could be imported."""
        files = (
            path for path in self.sources.paths if f"/{path}".endswith((f"/{top}.py", f"/{top}.pyx", f"/{top}.pyi"))
        )
        folders = (folder for folder in self._folders if f"/{folder}".endswith(f"/{top}"))
        roots = {posixpath.dirname(each) or "." for each in (*files, *folders)}
        return sorted(root for root in roots if root == "." or not self._is_package(root))

    def is_found_elsewhere(self, path: str, reference: Reference) -> bool:
        top = reference.module.partition(".")[0]
        if not top or self.module(path, Reference(top)) is not Nowhere.MISSING:
            return False
        if roots := [posixpath.basename(root) for root in self._roots(top)]:
            naming = self.sources.mentioning(roots) | {path}
            return bool(naming & self.sources.matching(r"sys\.path\b|(?i:pythonpath)|package.dir|^where *="))
        return self._is_dependency(top)

    def _is_dependency(self, top: str) -> bool:
        name = top.replace("_", "[-_]")
        pinned = rf"""(^|["' ]){name}(\[.*\])? *([<>=~!]=|[<>@;])"""
        declared = rf"""(?i){pinned}|^ *"?{name}"?,?$|^{name} = ("[\^~\d]|{{)|(dependencies|requires).*["']{name}["']"""
        return any(re.search(rf"{_MANIFEST}|requirements", path) for path in self.sources.matching(declared))

    def _find_starred(self, path: str) -> dict[str, Place]:
        """The names that star imports bring, each with its module. `*` stands for names that cannot be listed."""
        names: dict[str, Place] = {}
        for star in self._read(path).stars:
            source = self.module(path, star)
            if not isinstance(source, Place) or source.path == path:
                names["*"] = Place(path)
                continue
            module = self._read(source.path)
            everything = {*module.meanings, *self._starred(source.path), *(["*"] if module.makes_names else [])}
            public = {name for name in everything if name[0] != "_" or "__all__" in everything}
            names |= dict.fromkeys(module.public or public, source)
        return names

    def _class_member(self, place: Place, name: str) -> Found:
        if len(place.names) > 1 or place.names[0] not in self._read(place.path).classes:
            return Nowhere.UNKNOWN
        if name == INSTANCE:
            return place
        family = list(self._ancestors(place))
        for each in filter(None, family):
            if name in self._read(each.path).members(self._class(each)):
                return Place(each.path, (*each.names, name))
        return Nowhere.MISSING if all(family) and not name.endswith("__") else Nowhere.UNKNOWN

    def _class(self, place: Place) -> ast.ClassDef:
        return self._read(place.path).classes[place.names[0]]

    def _ancestors(self, place: Place) -> Iterator[Place | None]:
        """A class and all its bases. None for a base that is not known."""
        yield place
        node = self._class(place)
        for written, base in zip(node.bases, self._read(place.path).bases(node), strict=True):
            if ast.unparse(written) == "object" or (base and ".".join([base.module, *base.names]) in _PLAIN_BASES):
                continue
            found = self.follow(place.path, base)[-1] if base and INSTANCE not in base.names else None
            if isinstance(found, Place) and len(found.names) == 1 and found.names[0] in self._read(found.path).classes:
                yield from self._ancestors(found) if found != place else [None]
            else:
                yield None

    def _may_provide(self, place: Place, name: str) -> bool:
        node = self._class(place)
        if name in self._read(place.path).members(node):
            return True
        if node.keywords or not all(_PLAIN_DECORATOR.match(ast.unparse(each)) for each in node.decorator_list):
            return True
        lines = self.sources.read(place.path).split("\n")[node.lineno - 1 : node.end_lineno]
        stored = (
            each for each in ast.walk(node) if isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store)
        )
        return any(each.attr == name for each in stored) or any(map(_MAKES_MEMBERS.search, lines))

    def is_provided_otherwise(self, path: str, lost: Place, holder: Place, name: str) -> bool:
        """Other code may assign the member, or a subclass may have it, as the users of a mixin do."""
        if not holder.names:
            return bool(self.sources.matching(rf"builtins(__)?\W+{name}\W* = "))
        if self.sources.matching(rf"(?<!self)\.{name} *=(?!=)|setattr\({holder.names[0]}\b"):
            return True
        relatives = [holder]
        for parent in relatives:
            files = (each for each in self.sources.mentioning(parent.names) if each.endswith(".py"))
            classes = [Place(file, (each,)) for file in files for each in self._read(file).classes]
            relatives += [each for each in classes if each not in relatives and parent in self._ancestors(each)]
        return any(
            not each or self._may_provide(each, name) for relative in relatives for each in self._ancestors(relative)
        )


def _parents(path: str) -> Iterable[PurePosixPath]:
    return PurePosixPath(path).parents


def _error(content: bytes | str) -> SyntaxError | None:
    """Compiling finds more than parsing does, such as a `return` outside a function. Nothing is run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(content, "", "exec", dont_inherit=True)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        pass
    return None


class PythonIntegrity(Integrity):
    resolver = PythonResolver
    tool = f"{_PYTHON} -I -S -W ignore -c '{_COMPILE}' {{}}"
    import_error = r"(?m)^(Import|Attribute)Error: .*circular import\)"

    def is_doubtful(self, path: str, content: bytes) -> bool:
        return not _OTHER_DIALECT.search(path) and _error(content) is not None

    def import_command(self, path: str, old: str, new: str, paths: Collection[str]) -> str:
        """For a module of a package, with a new import at its top level. A script may do anything when it is loaded."""
        file = PurePosixPath(path)
        root = next((folder for folder in file.parents if str(folder / "__init__.py") not in paths), file.parent)
        module = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        has_new_import = set(_IMPORT.findall(new)) - set(_IMPORT.findall(old))
        if not has_new_import or root == file.parent or file.suffix != ".py" or file.stem == "__main__":
            return ""
        return f"cd {quote(f'./{root}')} && {_PYTHON} -c {quote(f'import {module}')}"

    def certain_error(self, path: str, text: str) -> str | None:
        error = _error(text)
        if error and (isinstance(error, IndentationError) or _CERTAIN.match(error.msg)):
            return f"line {error.lineno}: {error.msg}"
        return super().certain_error(path, text)
