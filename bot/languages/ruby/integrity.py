"""Where Ruby's references lead. Any file can add to any class, so a name is missing only if no file defines it."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache

from bot.languages.integrity import TreeIntegrity, line_at
from bot.languages.references import Found, Nowhere, Place, Reference, Resolver, Sources
from bot.languages.ruby.syntax import RubySyntax
from bot.syntax.tree import Node, parse

_CONSTANTS = ("constant", "scope_resolution")
_CONTAINERS = ("class", "module")
# What Ruby or a usual library defines too.
_STANDARD_NAMES = r"""
    (Basic)?Object Kernel Module Class String(IO)? Symbol Integer Float Numeric Array Hash Range Regexp Proc Set Struct
    Data Time(out)? Date(Time)? File(Utils)? Dir IO Pathname Logger Queue Mutex Monitor Thread Process Random Enumera\w+
    Comparable (Nil|True|False)Class Exception (Standard|Argument|Runtime|Key|Type|Name|Load|Frozen|NotImplemented)Error
    Singleton JSON YAML CSV URI ERB Net Gem Base64 Digest OpenStruct Tempfile Rails Acti(ve|on)[A-Z]\w+ Rack Rake RSpec
    Minitest new name to_s inspect hash include\w* extend\w* inherited const\w* method\w* respond_to\w*\?? freeze
"""
_STANDARD = re.compile("|".join(_STANDARD_NAMES.split()))


class RubyResolver(Resolver):
    """A reference's module is a required path after `./`, or else the modules that are open around it."""

    files = importable = r"\.(rb|rake)$"
    before_member = r"\b"

    def __init__(self, sources: Sources) -> None:
        super().__init__(sources)
        self._nodes = cache(lambda path: list(_scoped(parse(sources.read(path), [RubySyntax.grammar], ()), ())))
        self._defined = cache(
            lambda path: {names for node, scope in self._nodes(path) if (names := _defines(node, scope))}
        )

    def offered(self, path: str) -> set[tuple[str, str]]:
        return {("::".join(names[:-1]), f".{names[-1]}") for names in self._defined(path)}

    def references(self, path: str) -> Iterable[Reference]:
        text = self.sources.read(path)
        for node, scope in self._nodes(path):
            method, receiver, arguments = node.child("method"), node.child("receiver"), node.child("arguments")
            called = method.text if method and node.type == "call" else ""
            if called == "require_relative" and arguments and "LoadError" not in text:
                if required := re.fullmatch(r"""\(?["']([\w./-]+)["']\)?""", arguments.text):
                    yield Reference(f"./{required[1]}", (), line_at(text, node.start))
            elif called and receiver and receiver.type in _CONSTANTS:
                yield Reference(" ".join(scope), (f"{receiver.text}::{called}",), line_at(text, node.start))
            elif node.type in _CONSTANTS and node.role not in ("name", "left", "method"):
                yield Reference(" ".join(scope), (node.text,), line_at(text, node.start))

    def may_lead_to(self, reference: Reference, words: Collection[str]) -> bool:
        return all(f".{name.rpartition('::')[2]}" in words for name in reference.names)

    def module(self, path: str, reference: Reference) -> Found:
        if not reference.module.startswith("./"):
            return Place(path, tuple(reference.module.split()))
        stem = posixpath.normpath(f"./{path}/../{reference.module}").removesuffix(".rb")
        if f"{stem}.rb" in self.sources.paths:
            return Place(f"{stem}.rb")
        return Nowhere.UNKNOWN if any(each.endswith("extconf.rb") for each in self.sources.paths) else Nowhere.MISSING

    def member(self, place: Place, name: str) -> Found:
        written = tuple(name.removeprefix("::").split("::"))
        scope = () if name.startswith("::") else place.names
        meant = [(*scope[:depth], *written) for depth in range(len(scope), -1, -1)]
        word = re.escape(written[-1])
        defining = rf"\b(class|module|def) +[\w:.]*\b{word}(?!\w)|\b{word} *(\|\|)?=(?![=~>])"
        files = sorted(path for path in self.sources.matching(defining) if re.search(self.files, path))
        found = (Place(path, names) for names in meant for path in files if names in self._defined(path))
        return next(found, Nowhere.UNKNOWN if files else Nowhere.MISSING)

    def is_provided_otherwise(self, path: str, lost: Place, holder: Place, name: str) -> bool:
        """It may be made from a symbol, be inherited, or belong to a library that the project only reopened."""
        top, word = lost.names[0], re.escape(lost.names[-1])
        if _STANDARD.fullmatch(top) or _STANDARD.fullmatch(lost.names[-1]):
            return True
        library = "|".join(re.sub(r"(?<=[a-z])(?=[A-Z])", "[-_]?", each) for each in (top, word))
        made = rf"(?<!:):{word}(?!\w)|(const_set|defined\?|rb_define).*\b{word}\b|def (self\.)?const_missing"
        if self.sources.matching(rf"""{made}|(?i:\b(gem|add_\w*dependency)[ (]+["']({library})["'])"""):
            return True
        inherits = r"(?m)^\s*(class .*<|extend (?!self))|method_missing|define_(singleton_)?method"
        return word[0].islower() and re.search(inherits, self.sources.read(lost.path)) is not None


def _scoped(parent: Node, scope: tuple[str, ...]) -> Iterator[tuple[Node, tuple[str, ...]]]:
    for node in (node for child in parent.named for node in child.walk(_CONTAINERS) if node.is_named):
        yield node, scope
        if node.type in _CONTAINERS and (names := _defines(node, scope)):
            yield from _scoped(node, names)


def _defines(node: Node, scope: tuple[str, ...]) -> tuple[str, ...]:
    name = node.child("name", "left")
    is_constant = node.type in (*_CONTAINERS, "assignment") and name and name.type in _CONSTANTS
    return (
        (*scope, *name.text.removeprefix("::").split("::"))
        if name and (is_constant or node.type == "singleton_method")
        else ()
    )


class RubyIntegrity(TreeIntegrity):
    resolver = RubyResolver
