"""What helps to find JavaScript and TypeScript code from the words of an issue."""

from bot.languages.hints import SearchHints

HINTS = SearchHints(
    more_suffixes=(".vue", ".svelte"),
    package_file="index",
    vendored=r"(^|/)node_modules/",
    unreadable=r"\.(map|min\.js)$",
)
