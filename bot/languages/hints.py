"""What helps to find a language's code from the words of an issue."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class SearchHints:
    """Every hint is optional: they improve the ranking and the briefing, and never affect a verdict."""

    more_suffixes: tuple[str, ...] = ()  # Of files that hold code, but are not among the language's `suffixes`.
    package_file: str = ""  # The stem of the file that is imported by its folder's name.
    constructor: str = ""  # The name of a class's constructor.
    source_root: str = ""  # Below this folder, a name such as `example` is a package, not a folder of examples.
    # The others are regular expressions.
    vendored: str = ""  # Paths of generated or third-party code.
    unreadable: str = ""  # Paths of files that are not worth reading, such as build output.
    test_marker: str = ""  # Text in a file that holds a test.
    stack_frame: str = ""  # A frame's path and line, in a trace that ends with the innermost frame.
    operators: Mapping[str, str] = field(default_factory=dict)  # From an operator's use to the method that it calls.
    property_tests: Mapping[str, str] = field(default_factory=dict)  # From a library's name to its import line.


# Code in these files is found and shown, although Miracle has no parser or runner for it.
_OTHER_CODE = """
    c h cc cpp hpp cxx cs fs swift m mm rb php pl pm lua ex exs erl hs ml clj dart r jl zig nim sh bash ps1 sql tf
"""
GENERIC_HINTS = SearchHints(
    more_suffixes=tuple(f".{suffix}" for suffix in _OTHER_CODE.split()),
    vendored=r"(^|/)(_?vendor(ed)?|third[_-]?party|extern(als?)?|dist)/",
    unreadable=(
        r"\.(png|jpe?g|gif|ico|svg|webp|pdf|woff2?|ttf|eot|otf|mo|pot?|zip|gz|bz2|xz|so|dll|exe|lock|csv|tsv|mp[34]"
        r"|min\.css)$|-lock\.(json|yaml)$|(^|/)(LICEN[CS]E(-\w+)?|COPYING|NOTICE|AUTHORS)(\.(txt|md|rst))?$"
    ),
    test_marker=r"def test|\b(it|test)[( ]['\"`]",
)
