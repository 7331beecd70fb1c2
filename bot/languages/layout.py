"""Where a language keeps its tests."""


class Layout:
    """The defaults are the conventions that most languages share."""
