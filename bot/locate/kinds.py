"""What a file is for, by its path."""

import posixpath
import re
from enum import Enum, auto


class Kind(Enum):
    SOURCE = auto()
    TEST = auto()
    EXAMPLE = auto()
    VENDORED = auto()
    OTHER = auto()  # Documentation, configuration, templates and data.


_CODE_SUFFIX = re.compile(
    r"\.(py|pyx|[cm]?[jt]sx?|vue|svelte|go|rs|java|kt|scala|groovy|c|h|cc|[ch]pp|cxx|cs|fs|swift|mm?|rb|php|pl|pm|lua"
    r"|exs?|erl|hs|ml|clj|dart|r|jl|zig|nim|sh|bash|ps1|sql|tf)$",
    re.IGNORECASE,
)
_VENDORED = re.compile(r"(^|/)(_?vendor(ed)?|third[_-]?party|node_modules|extern(als?)?|dist)/|_pb2\.py$|\.pb\.go$")
_EXAMPLE = re.compile(r"(^|/)(docs?|examples?|samples?|demos?|bench(marks?|es)?|galler(y|ies)|tutorials?)/")
# `test/` inside a package is as often a library for writing tests, so it counts only near the top.
_TEST_FOLDER = re.compile(r"(^|/)(tests|__tests__|testdata|src/test)/|^(test|testing|spec|e2e)/")
_TEST_NAME = re.compile(r"^(test_.*|tests\.py|unittest_.*\.py)$|[._-](test|spec)\.\w+$|[a-z]Tests?\.\w+$")
_UNREADABLE = re.compile(
    r"\.(png|jpe?g|gif|ico|svg|webp|pdf|woff2?|ttf|eot|otf|mo|pot?|zip|gz|bz2|xz|whl|jar|so|dll|exe|pyc|map|lock|sum"
    r"|csv|tsv|ipynb|mp[34]|min\.(js|css))$|-lock\.(json|yaml)$|\.(dist|egg)-info/"
    r"|(^|/)(PKG-INFO|(LICEN[CS]E(-\w+)?|COPYING|NOTICE|AUTHORS)(\.(txt|md|rst))?)$",
    re.IGNORECASE,
)


def kind_of(path: str) -> Kind:
    if _VENDORED.search(path):
        return Kind.VENDORED
    if may_be_test(path) and (_TEST_FOLDER.search(path) or has_test_name(path) or path.endswith("conftest.py")):
        return Kind.TEST
    if not is_code(path):
        return Kind.OTHER
    # Java's usual package name is com/example.
    return Kind.EXAMPLE if _EXAMPLE.search(path.partition("src/main/")[0]) else Kind.SOURCE


def is_code(path: str) -> bool:
    return _CODE_SUFFIX.search(path) is not None


def may_be_test(path: str) -> bool:
    """A quick way to pass over most of a large repository."""
    return "est" in path or "spec" in path or "e2e" in path


def has_test_name(path: str) -> bool:
    return _TEST_NAME.search(posixpath.basename(path)) is not None


def is_worth_reading(path: str) -> bool:
    """False for media, archives, translations, lock files and the like."""
    return _UNREADABLE.search(path) is None


def module_parts(path: str) -> list[str]:
    """The names by which code imports the file."""
    parts = posixpath.splitext(path)[0].split("/")
    return parts[:-1] if len(parts) > 1 and parts[-1] in ("__init__", "index", "mod") else parts
