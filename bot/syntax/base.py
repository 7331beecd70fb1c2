"""What Miracle asks of a language's parser."""


class Syntax:
    """The defaults are for a language that has no parser: they find nothing."""
