"""Formatting an expression as Python, as mathematics in plain text, and as LaTeX."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Sequence
from enum import IntEnum, auto
from itertools import pairwise
from keyword import kwlist
from typing import ClassVar

from .expression import (
    CUSTOM_OP_PREFIX,
    DERIVATIVE,
    MATRIX_TRANSPOSE,
    NAME,
    NUMBER,
    SIGNED_SUM,
    Expression,
)


class Precedence(IntEnum):
    COMPARISON = auto()
    BITWISE = auto()
    SUM = auto()
    PRODUCT = auto()
    UNARY = auto()
    POWER = auto()
    ATOM = auto()


INFIX_OPERATORS = {
    "less": ("<", Precedence.COMPARISON),
    "less_equal": ("<=", Precedence.COMPARISON),
    "greater": (">", Precedence.COMPARISON),
    "greater_equal": (">=", Precedence.COMPARISON),
    "equal": ("==", Precedence.COMPARISON),
    "not_equal": ("!=", Precedence.COMPARISON),
    "bitwise_and": ("&", Precedence.BITWISE),
    "bitwise_or": ("|", Precedence.BITWISE),
    "add": ("+", Precedence.SUM),
    "subtract": ("-", Precedence.SUM),
    "multiply": ("*", Precedence.PRODUCT),
    "divide": ("/", Precedence.PRODUCT),
    "matmul": ("@", Precedence.PRODUCT),
}
LIST_OPERAND_HEADS = ("stack", "concatenate")

Fragment = tuple[str, Precedence]  # text, and the precedence of its outermost operator


def escape_unprintable(text: str) -> str:
    """Replace control characters with their escapes, since XML and LaTeX cannot contain them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class TextPrinter:
    """Formats expressions in Python's notation. Subclasses override single constructs."""

    digits = 12
    symbols: ClassVar[dict[str, str]] = {}  # replacements for Python's operators
    parentheses = "({})"

    def __call__(self, expression: Expression) -> str:
        text, _ = self.format_fragment(expression)
        return text

    def format_fragment(self, expression: Expression) -> Fragment:
        head, args = expression.head, expression.args
        if head == NUMBER:
            return self.format_number(expression.payload)
        if head == NAME:
            return self.format_name(expression.payload), Precedence.ATOM
        if head == DERIVATIVE:
            return self.format_derivative(*expression.payload)
        if head in INFIX_OPERATORS and len(args) > 1:
            return self.format_infix(expression)
        if head == SIGNED_SUM:
            return self.format_signed_sum(args), Precedence.SUM
        if head == "power":
            return self.format_power(*args), Precedence.POWER
        if head == "negative":
            operand = self.format_operand(args[0], Precedence.PRODUCT)
            return self.format_symbol("-") + operand, Precedence.SUM
        if head == "index":
            return self.format_subscript(args[0], *expression.payload), Precedence.ATOM
        if head == MATRIX_TRANSPOSE:
            return self.format_transpose(args[0])
        return self.format_call(expression), Precedence.ATOM

    def format_operand(self, operand: Expression, min_precedence: int = Precedence.ATOM) -> str:
        """Format `operand`, in parentheses if its precedence is below `min_precedence`."""
        text, precedence = self.format_fragment(operand)
        return text if precedence >= min_precedence else self.parentheses.format(text)

    def format_symbol(self, symbol: str) -> str:
        return self.symbols.get(symbol, symbol)

    def format_verbatim(self, text: str) -> str:
        return text

    def format_number(self, value: float) -> Fragment:
        text = str(value) if isinstance(value, int) else f"{value + 0.0:.{self.digits}g}"
        precedence = Precedence.UNARY if text.startswith("-") else Precedence.ATOM
        return text.replace("-", self.format_symbol("-")), precedence

    def format_name(self, name: str) -> str:
        return escape_unprintable(name)

    def format_derivative(self, operator: str, numerator: str, denominator: str) -> Fragment:
        numerator, denominator = self.format_name(numerator), self.format_name(denominator)
        return f"{operator}{numerator}/{operator}{denominator}", Precedence.UNARY

    def format_infix(self, expression: Expression) -> Fragment:
        symbol, precedence = INFIX_OPERATORS[expression.head]
        left, *others = expression.args
        is_mixed = (expression.head == "matmul") != (left.head == "matmul")  # as in (a * b) @ c
        is_chained = precedence > Precedence.BITWISE and not (
            is_mixed and precedence == Precedence.PRODUCT
        )
        operands = [self.format_operand(left, precedence if is_chained else precedence + 1)]
        operands += [self.format_operand(operand, precedence + 1) for operand in others]
        return self.join_operands(symbol, operands), precedence

    def join_operands(self, symbol: str, operands: list[str]) -> str:
        """Write 2*x and x/3 without spaces, and anything longer with them."""
        text = operands[0]
        for left, right in pairwise(operands):
            is_compact = (
                symbol in ("*", "/")
                and not re.search("[ /]", left + right)
                and (symbol == "/" or "**" not in left)
            )
            text += f"{symbol}{right}" if is_compact else f" {symbol} {right}"
        return text

    def format_signed_sum(self, terms: Sequence[Expression]) -> str:
        parts = [self.format_operand(terms[0], Precedence.SUM)]
        for term in terms[1:]:
            symbol, term = ("-", term.args[0]) if term.head == "negative" else ("+", term)
            parts += [self.format_symbol(symbol), self.format_operand(term, Precedence.PRODUCT)]
        return " ".join(parts)

    def format_power(self, base: Expression, exponent: Expression) -> str:
        return f"{self.format_operand(base)}**{self.format_operand(exponent)}"

    def format_subscript(self, operand: Expression, index: str) -> str:
        if operand.head == NUMBER:  # a Python number cannot be indexed
            operand = Expression("array", (operand,))
        return f"{self.format_operand(operand)}[{self.format_verbatim(index)}]"

    def format_transpose(self, operand: Expression) -> Fragment:
        return f"{self.format_operand(operand)}.T", Precedence.ATOM

    def format_function_name(self, head: str) -> str:
        if head == "absolute":
            return "abs"
        return self.format_name(head.removeprefix(CUSTOM_OP_PREFIX))

    def format_call(self, call: Expression) -> str:
        operands = [self(arg) for arg in call.args]
        if call.head in LIST_OPERAND_HEADS:
            operands = [f"[{', '.join(operands)}]"]
        statics = [*map(self.format_verbatim, call.payload)]
        arguments = statics + operands if call.head == "einsum" else operands + statics
        return self.format_function_name(call.head) + self.parentheses.format(", ".join(arguments))


class CodePrinter(TextPrinter):
    """Formats executable Python: dy/dx becomes `dy_dx`, and 0.weight becomes `_0_weight`."""

    digits = 15

    def __init__(self, reserved_names: Iterable[str]) -> None:
        self._identifiers: dict[Hashable, str] = {}
        self._used_names = {*reserved_names, *kwlist}

    def format_name(self, name: str) -> str:
        is_valid = name.isidentifier() and name not in kwlist
        return name if is_valid else self._assign_identifier(name, name)

    def format_derivative(self, operator: str, numerator: str, denominator: str) -> Fragment:
        name = f"d{numerator}_d{denominator}"
        return self._assign_identifier((numerator, denominator), name), Precedence.ATOM

    def _assign_identifier(self, key: Hashable, name: str) -> str:
        if key not in self._identifiers:
            identifier = "".join(c if f"_{c}".isidentifier() else " " for c in name)
            identifier = re.sub(r" +|^(?=\d)", "_", identifier).rstrip("_")
            while not identifier or identifier in self._used_names:
                identifier += "_"
            self._identifiers[key] = identifier
            self._used_names.add(identifier)
        return self._identifiers[key]


class PrettyPrinter(TextPrinter):
    """Formats for diagrams, with Unicode operators and short numbers."""

    digits = 4
    symbols: ClassVar = {"-": "−", "*": "×", "<=": "≤", ">=": "≥", "!=": "≠"}
    superscripts: ClassVar = {2: "²", 3: "³"}

    def join_operands(self, symbol: str, operands: list[str]) -> str:
        return f" {self.format_symbol(symbol)} ".join(operands)

    def format_power(self, base: Expression, exponent: Expression) -> str:
        if exponent.head == NUMBER and exponent.payload in self.superscripts:
            return self.format_operand(base) + self.superscripts[exponent.payload]
        return f"{self.format_operand(base)} ** {self.format_operand(exponent)}"


GREEK_LETTERS = """alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi pi rho sigma
tau phi chi psi omega""".split()
LATEX_FUNCTIONS = "exp log sin cos tan sinh cosh tanh arcsin arccos arctan max min det".split()
LATEX_ESCAPES = str.maketrans(
    {c: rf"\{c}" for c in "{}$&#%_"}
    | {"\\": r"\backslash{}", "^": r"\hat{}", "~": r"\sim{}", " ": r"\ ", "…": r"\ldots{}"}
    | {"<": r"{<}", ">": r"{>}", "`": r"\grave{}", '"': "{''}"}
)


class LatexPrinter(TextPrinter):
    """Formats LaTeX for math mode. Names are escaped, so that none can be a command."""

    digits = 6
    parentheses = r"\left({}\right)"
    symbols: ClassVar = {
        "<=": r"\le",
        ">=": r"\ge",
        "!=": r"\ne",
        "==": "=",
        "&": r"\land",
        "|": r"\lor",
        "*": r"\cdot",
        "@": r"\,",
    }

    def format_verbatim(self, text: str) -> str:
        return rf"\mathrm{{{escape_unprintable(text).translate(LATEX_ESCAPES)}}}"

    def format_number(self, value: float) -> Fragment:
        text, precedence = super().format_number(value)
        if match := re.fullmatch(r"(.*\d)e(.*)", text):
            mantissa, exponent = match.groups()
            text = rf"{mantissa} \cdot 10^{{{int(exponent)}}}"
            return text.removeprefix(r"1 \cdot "), Precedence.PRODUCT
        if "inf" in text:
            return text.replace("inf", r"\infty"), precedence
        return self.format_verbatim(text) if text.isalpha() else text, precedence

    def format_name(self, name: str) -> str:
        match = re.fullmatch(r"([A-Za-z]+)_?(\d*)", name)
        stem, subscript = match.groups() if match else ("", "")
        if stem in GREEK_LETTERS:
            stem = rf"{{\{stem}}}"
        elif len(stem) != 1:
            return self.format_verbatim(name)
        return f"{stem}_{{{subscript}}}" if subscript else stem

    def format_derivative(self, operator: str, numerator: str, denominator: str) -> Fragment:
        operator = r"\partial " if operator == "∂" else operator
        numerator, denominator = self.format_name(numerator), self.format_name(denominator)
        return rf"\frac{{{operator}{numerator}}}{{{operator}{denominator}}}", Precedence.UNARY

    def format_infix(self, expression: Expression) -> Fragment:
        if expression.head == "divide":
            numerator, denominator = map(self, expression.args)
            return rf"\frac{{{numerator}}}{{{denominator}}}", Precedence.UNARY
        return super().format_infix(expression)

    def join_operands(self, symbol: str, operands: list[str]) -> str:
        first, second, *others = operands
        has_coefficient = symbol == "*" and first.isdigit()
        if has_coefficient and not re.match(r"[-\d]|\\frac", second):
            operands = [f"{first} {second}", *others]
        return f" {self.format_symbol(symbol)} ".join(operands)

    def format_power(self, base: Expression, exponent: Expression) -> str:
        return f"{self.format_operand(base)}^{{{self(exponent)}}}"

    def format_transpose(self, operand: Expression) -> Fragment:
        return rf"{self.format_operand(operand)}^{{\top}}", Precedence.POWER

    def format_function_name(self, head: str) -> str:
        if head in LATEX_FUNCTIONS:
            return rf"\{head}"
        return self.format_verbatim(head.removeprefix(CUSTOM_OP_PREFIX))

    def format_call(self, call: Expression) -> str:
        if call.head == "sqrt":
            return rf"\sqrt{{{self(call.args[0])}}}"
        if call.head == "absolute":
            return rf"\left|{self(call.args[0])}\right|"
        return super().format_call(call)


format_plain, format_pretty, format_latex = TextPrinter(), PrettyPrinter(), LatexPrinter()
