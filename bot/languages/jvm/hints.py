"""What helps to find Java and Kotlin code from the words of an issue."""

from bot.languages.hints import SearchHints

HINTS = SearchHints(
    more_suffixes=(".scala", ".groovy"), source_root="src/main/", unreadable=r"\.jar$", test_marker="@Test"
)
