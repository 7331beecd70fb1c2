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
