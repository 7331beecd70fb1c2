"""Ruby."""

from bot.languages.hints import SearchHints
from bot.languages.layout import Layout
from bot.languages.ruby.ecosystem import RubyEcosystem
from bot.languages.ruby.integrity import RubyIntegrity
from bot.languages.ruby.runner import MinitestRunner, RSpecRunner
from bot.languages.ruby.syntax import RubySyntax


class RubyLayout(Layout):
    test_names = r"^spec_.*\.rb$"
    test_paths = r"(^|/)(spec|test)/"

    config_files = r"\.rspec|\.simplecov"

    test_definition = r"def test_|(it|specify|test) [\"'{]"
    setup_functions = r"(before|after|around)\(\)"
    chance = r"\.(sample|shuffle|now|today|pid)\b"
    swallows_error = r"rescue( [\w:]+)?(=>\w+)?( nil\b| end\b)"
    suppresses_check = r"# *rubocop: *(disable|todo).*"
    reads_file = r"File\.read"
    assertion_words = r"to|eq|be|refute\w*|(must|wont)_\w+"

    imports_show_users = False  # Rails and `.rspec` load files that no line requires.


class Ruby:
    name = "ruby"
    suffixes = (".rb",)
    layout = RubyLayout()
    syntax = RubySyntax()
    integrity = RubyIntegrity(syntax.grammar, "ruby -W0 -c {}")
    ecosystem = RubyEcosystem()
    runners = (RSpecRunner, MinitestRunner)
    hints = SearchHints(more_suffixes=(".rake",), constructor="initialize", test_marker=r"def test_|\b(it|test) ['\"]")
