"""What helps to find Python code from the words of an issue."""

from bot.languages.hints import SearchHints

HINTS = SearchHints(
    more_suffixes=(".pyx",),
    package_file="__init__",
    constructor="__init__",
    vendored=r"_pb2\.py$",
    unreadable=r"\.(whl|pyc|ipynb)$|\.(dist|egg)-info/|(^|/)PKG-INFO$",
    stack_frame=r'File "?([^"\n]{1,300}\.py)(?:", line |:)(\d{1,7})',
    operators={
        r"\bdel \w+\[": "__delitem__",
        r"\] = ": "__setitem__",
        r"[\w\])] \+=? ": "__add__",
        r"[\w\])] \*=? ": "__mul__",
        r"[\w\])] /=? ": "__truediv__",
        r"[\w\])] [=!]= ": "__eq__",
        r"\bhash\(": "__hash__",
        r"\blen\(": "__len__",
        r"\brepr\(": "__repr__",
    },
    property_tests={"hypothesis": r"(from|import) hypothesis\b"},
)
