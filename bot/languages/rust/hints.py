"""What helps to find Rust code from the words of an issue."""

from bot.languages.hints import SearchHints

HINTS = SearchHints(package_file="mod", test_marker=r"#\[test")
