"""Arithmetic that the user writes. It is parsed as Python, but only the operations listed here are carried out."""

import ast
import math
import operator
from collections.abc import Callable, Collection, Mapping
from fractions import Fraction
from itertools import pairwise
from typing import Any

from vkpulse.features.bench.settings import usage
from vkpulse.text import clipped

Names = Mapping[str, Any]
_Evaluator = Callable[[Names], Any]

_LONGEST = 500  # characters, which also bounds the nesting
_LARGEST = 1 << 128
_MOST_BITS = 128


def _exponent(value: Any) -> int:
    if value != int(value) or not 0 <= value <= _MOST_BITS:
        raise OverflowError
    return int(value)


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda dividend, divisor: Fraction(dividend) / Fraction(divisor),
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, exponent: base ** _exponent(exponent),
    ast.LShift: lambda value, bits: value * 2 ** _exponent(bits),
    ast.RShift: lambda value, bits: value // 2 ** _exponent(bits),
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.And: all,
    ast.Or: any,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[tuple[str, bool], Callable[..., Any]] = {  # by name, and whether it takes several arguments
    ("ceil", False): math.ceil,
    ("floor", False): math.floor,
    ("min", True): min,
    ("max", True): max,
}


class Expression:
    """One value, or up to `most` with commas between them. `/` is exact."""

    def __init__(self, text: str, known: Collection[str], most: int = 1) -> None:
        self.text, self._known = text, known
        self._quoted = f"'{clipped(text, 80)}'"
        try:
            if len(text) > _LONGEST:
                raise usage(f"{self._quoted} has over {_LONGEST} characters. Split it into several.")
            tree = ast.parse(text.replace("&&", " and ").replace("||", " or ").strip(), mode="eval").body
            parts = tree.elts if isinstance(tree, ast.Tuple) and 0 < len(tree.elts) <= most else [tree]
            self._parts = [self._evaluator(each) for each in parts]
        except (SyntaxError, ValueError, MemoryError, RecursionError):
            raise usage(
                f"{self._quoted} is not arithmetic. Write numbers and names, with + - * / // % ** << >>, comparisons, "
                "and, or, not, ceil, floor, min and max."
            ) from None

    def values(self, names: Names) -> list[Any] | None:
        """None where there is no result, as after a division by zero."""
        try:
            return [part(names) for part in self._parts]
        except (ArithmeticError, ValueError):
            return None

    def _evaluator(self, node: ast.expr) -> _Evaluator:
        match node:
            case ast.Constant(int() | float() as number):
                exact = Fraction(str(number)) if isinstance(number, float) else number
                return lambda _: exact
            case ast.Name(name) if name in self._known:
                return operator.itemgetter(name)
            case ast.Name(name):
                known = clipped(", ".join(self._known), 300)
                raise usage(f"{self._quoted} uses '{name}', which is no number that tune knows. It knows: {known}.")
            case ast.UnaryOp(kind, operand) if type(kind) in _OPERATORS:
                return self._applying(_OPERATORS[type(kind)], [operand])
            case ast.BinOp(left, kind, right) if type(kind) in _OPERATORS:
                return self._applying(_OPERATORS[type(kind)], [left, right])
            case ast.Call(ast.Name(name), [_, *more] as arguments, []) if (name, bool(more)) in _FUNCTIONS:
                return self._applying(_FUNCTIONS[name, bool(more)], arguments)
            case ast.BoolOp(kind, operands):
                combine, parts = _OPERATORS[type(kind)], [self._evaluator(each) for each in operands]
                return lambda names: combine(part(names) for part in parts)
            case ast.Compare(first, kinds, others) if all(type(kind) in _OPERATORS for kind in kinds):
                pairs = zip(kinds, pairwise([first, *others]), strict=True)
                tests = [self._applying(_OPERATORS[type(kind)], list(pair)) for kind, pair in pairs]
                return lambda names: all(test(names) for test in tests)
        raise SyntaxError

    def _applying(self, function: Callable[..., Any], operands: list[ast.expr]) -> _Evaluator:
        parts = [self._evaluator(each) for each in operands]

        def applied(names: Names) -> Any:
            result = function(*[part(names) for part in parts])
            if not abs(result) < _LARGEST or getattr(result, "denominator", 1) > _LARGEST:
                raise OverflowError
            return result

        return applied
