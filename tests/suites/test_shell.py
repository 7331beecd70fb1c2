import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.core import shell


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("(cd api && pytest)", ["cd api", "pytest"]),
        ("A=1 pytest -k 'a or b' 2>&1 | tee log; ls  # && rm x", ["A=1 pytest -k 'a or b'", "ls"]),
        ("pytest \\\n  -n $(nproc; true)", ["pytest -n $(nproc; true)"]),
        ("sh <<EOF\nmake\nEOF\nls", ["sh", "make", "ls"]),
        ("echo it's\nmake", ["echo it's", "make"]),
        ("make\n" + "(" * 50 + "ls", ["make"]),
    ],
)
def test_steps_are_the_commands_that_start_a_pipeline(text, steps):
    assert [" ".join(words) for words in shell.steps(text)] == steps


def test_tokens_are_as_written_and_show_an_open_quote():
    assert shell.tokens('(a "b c" $(d e)) >f # g') == ["(", "a", '"b c"', "$(d e)", ")", ">", "f", "# g"]
    assert shell.tokens('echo "a') == ["echo", '"a', '"']


@pytest.mark.parametrize("text", ["", "a; b", "a &", "a > b", "a # b", "a $(b)", "a `b`", "a 'b", 'a "$(b"', "a \\"])
def test_a_command_is_not_simple_if_more_arguments_would_not_reach_its_program(text):
    assert not shell.is_simple(text)


@given(st.lists(st.text(), min_size=1, max_size=5))
def test_the_parser_undoes_shell_quoting(words):
    [command] = shell.parse(shlex.join(words))

    assert command.words == words
    assert shell.is_simple(shlex.join(words))
