"""Reads the claims of an assertion or a condition from its tree-sitter nodes."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bot.syntax.claims import Claim, Strictness, compared, is_negation, matched, name_parts
from bot.syntax.grammar import Grammar
from bot.syntax.tree import Node, compact

_OPERATORS = (("==", "!=", "===", "!=="), ("<", "<=", ">", ">="))
_GROUPS = re.compile(r"(binary|unary|parenthesized)(_\w+)?")
_ASSERTS_TRUTH = re.compile(r"assert|require|ok|true|false|truthy|falsy|refute")
_UNFINISHED = re.compile(r"(await )?(expect|assertThat)\(\)(\.to[A-Z]\w*)?")  # It has no matcher, so it cannot fail.
_TAKES_ONE = re.compile(r"(?i).*(error|nil|null|empty|zero|true|false|ok)f?")


@dataclass(frozen=True)
class ClaimReader:
    grammar: Grammar
    text: Callable[[list[Node]], str]  # Gives the canonical text.

    def assertion(self, node: Node) -> Iterator[Claim]:
        """Yield a claim for each thing that an assertion demands."""
        name, operands = self._chain(node)
        last = re.findall(r"\w+", name)[-1:] or [""]
        ending = "".join(name_parts(last[0])[-1:])
        truth = compact(operands[-1]) if len(operands) == 2 else ""
        claim = self._matched(name, operands, False)
        if _UNFINISHED.fullmatch(name):
            yield claim._replace(is_constant=True)
        elif operands and _ASSERTS_TRUTH.fullmatch(ending):
            is_strict = ending in ("true", "false")
            negated = is_negation(name) != ending.startswith("fals")
            yield from self.condition(self._without_message(operands), negated, is_strict)
        elif truth in ("true", "false") and claim.strictness is Strictness.EXACT:
            yield from self.condition(operands[0], truth == "false", is_strict=True)
        elif claim.strictness is None and operands and self.grammar.takes_matcher.fullmatch(last[0]):
            inner, more = self._chain(operands[-1][0])
            yield self._matched(f"{name}.{inner}", [*operands[:-1], *more], False)
        else:
            yield claim

    def condition(self, nodes: list[Node], negated: bool = False, is_strict: bool = False) -> Iterator[Claim]:
        """Yield a claim for each thing that must hold for a condition to be true, or to be false if `negated`."""
        nodes = _opened(nodes)
        both, either = ("||", "&&") if negated else ("&&", "||")
        if _split(nodes, (either,)):
            yield Claim(Strictness.VAGUE, (self.text(nodes),), 2.0)
        elif parts := _split(nodes, (both,)):
            yield from self.condition(parts[0], negated, is_strict)
            yield from self.condition(parts[2], negated, is_strict)
        elif parts := _split(nodes, _OPERATORS[0]) or _split(nodes, _OPERATORS[1]):
            claim = compared(parts[1][0].text, self.text(parts[0]), self.text(parts[2]), negated)
            yield claim._replace(is_constant=self._is_constant(nodes))
        elif len(nodes) > 1 and nodes[0].text == "!":
            yield from self.condition(nodes[1:], not negated, is_strict)
        else:
            yield self._predicate(nodes, negated, is_strict)

    def _predicate(self, nodes: list[Node], negated: bool, is_strict: bool) -> Claim:
        code = self.grammar.outer_code(nodes)
        called = re.search(r"(\w+)\(\)$|\b(instanceof)\b", code)
        strictness = matched(called[1] or called[2], (), negated).strictness if called else None
        if strictness is None:
            strictness = Strictness.VAGUE if self.grammar.has_truthiness and not is_strict else Strictness.EXACT
        return Claim(strictness, (self.text(nodes),), is_constant=self._is_constant(nodes))

    def _matched(self, name: str, operands: list[list[Node]], negated: bool) -> Claim:
        takes = 1 if _TAKES_ONE.fullmatch(name.rstrip("()")) and name.count("()") == 1 else 2
        claim = matched(name, [self.text(operand) for operand in operands], negated)
        has_message = len(operands) > takes and operands[takes][0].type in self.grammar.strings
        if has_message and name.count("()") == 1 and (claim.strictness or takes == 1) and claim.leeway is None:
            claim = claim._replace(operands=claim.operands[:takes])
        return claim._replace(is_constant=bool(operands) and all(map(self._is_constant, operands)))

    def _chain(self, node: Node) -> tuple[str, list[list[Node]]]:
        """The names in a chain of calls, and all that is passed to them or that they are called on."""
        grammar, name = self.grammar, self.grammar.outer_code([node])
        operands = [
            item
            for part in node.walk(grammar.argument_lists + grammar.functions)
            if part.type in grammar.argument_lists + grammar.functions
            for item in (grammar.items(part) if part.type in grammar.argument_lists else [[part]])
        ]
        if subject := re.match(r"(.+)\.(should\b|must_|wont_)", name):
            size = len(subject[1])
            owner = next((part for part in node.walk() if len(grammar.outer_code([part])) == size), node)
            name, operands = name[size:], [[owner], *(item for item in operands if item[0].start >= owner.end)]
        return name, [item for item in operands if compact(item) != "t"]

    def _without_message(self, operands: list[list[Node]]) -> list[Node]:
        """A message can come first, as in JUnit 4."""
        return operands[1] if len(operands) > 1 and operands[0][0].type in self.grammar.strings else operands[0]

    def _is_constant(self, nodes: list[Node]) -> bool:
        leaves = (leaf for node in nodes for leaf in node.walk() if not leaf.children)
        return not any(
            leaf.type not in self.grammar.strings and re.match(r"(?!true$|false$)[^\W\d]|@|`", leaf.text)
            for leaf in leaves
        )


def _opened(nodes: list[Node]) -> list[Node]:
    """The operators and operands of an expression, without its parentheses."""
    while len(nodes) == 1 and nodes[0].children and _GROUPS.fullmatch(nodes[0].type):
        nodes = nodes[0].named if nodes[0].type.startswith("parenthesized") else nodes[0].children
    return nodes


def _split(nodes: list[Node], operators: tuple[str, ...]) -> tuple[list[Node], list[Node], list[Node]] | None:
    for index, node in enumerate(nodes[1:-1], 1):
        if not node.children and node.text in operators and nodes[index - 1].text != "::":
            return nodes[:index], [node], nodes[index + 1 :]
    return None
