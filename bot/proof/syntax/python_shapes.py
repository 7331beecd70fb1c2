"""What a piece of Python test code is, going by its syntax tree."""

import ast
import re
from collections.abc import Iterable

from bot.proof.syntax.python_text import last_name

SKIPS = re.compile(r"skip(if|If|Unless|Test)?|SkipTest|xfail|expectedFailure")


def depth_first(node: ast.AST) -> Iterable[ast.AST]:
    yield node
    for child in ast.iter_child_nodes(node):
        yield from depth_first(child)


def leaves(statements: Iterable[ast.stmt]) -> bool:
    """Whether a block can be left in a way that drops the exception."""
    nodes = [node for statement in statements for node in ast.walk(statement)]
    has_loop = any(isinstance(node, ast.For | ast.While) for node in nodes)
    return any(isinstance(node, ast.Return if has_loop else ast.Return | ast.Break | ast.Continue) for node in nodes)


def is_never_started(test: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    """unittest passes a generator or a coroutine without running it. One that awaits is taken to have a runner."""
    if any(isinstance(line, ast.Expr) and isinstance(line.value, ast.Yield | ast.YieldFrom) for line in test.body):
        return True
    awaits = any(isinstance(node, ast.Await | ast.AsyncFor | ast.AsyncWith) for node in ast.walk(test))
    return isinstance(test, ast.AsyncFunctionDef) and not awaits and not test.decorator_list


def raises_again(handler: ast.ExceptHandler) -> bool:
    if leaves(handler.body):
        return False
    last = handler.body[-1]
    skips = isinstance(last, ast.Raise) and last.exc is not None and SKIPS.fullmatch(last_name(last.exc))
    return (isinstance(last, ast.Raise) and not skips) or (
        isinstance(last, ast.Expr) and last_name(last.value) == "fail"
    )


def is_stand_in(value: ast.expr, text: str) -> bool:
    return isinstance(value, ast.Lambda) or text.startswith("local:") or "Mock" in last_name(value)
