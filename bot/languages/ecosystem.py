"""How a language's projects are declared, installed, checked and started."""


class Ecosystem:
    """The defaults are for a language whose tools Miracle does not know."""
