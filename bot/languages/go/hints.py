"""What helps to find Go code from the words of an issue."""

from bot.languages.hints import SearchHints

HINTS = SearchHints(vendored=r"\.pb\.go$", unreadable=r"\.sum$", test_marker="func Test")
