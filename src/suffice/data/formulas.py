"""Arithmetic that derives one column from others. The text comes from a file, so it is read, never run."""

import ast
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from suffice.arrays import Floats
from suffice.data.names import Finder
from suffice.errors import SufficeError, listed

MOST_CHARACTERS = 400
_SIGNS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}
_FUNCTIONS: dict[str, Any] = {
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "max": np.maximum,
    "min": np.minimum,
    "sqrt": np.sqrt,
}


class Formula:
    def __init__(self, name: str, text: str, finder: Finder) -> None:
        self._name = name
        self._text = text
        self._finder = finder
        self._quoted: dict[str, str] = {}
        self.sources: list[int] = []
        if len(text) > MOST_CHARACTERS:
            raise SufficeError(f"The formula of {name!r} has over {MOST_CHARACTERS} characters. Shorten it.")
        try:
            tree = ast.parse(re.sub("`([^`]*)`", self._stand_in, text).replace("^", "**").removeprefix("=").strip())
        except SyntaxError, ValueError:
            raise self._refusal("cannot be read") from None
        if len(tree.body) != 1 or not isinstance(tree.body[0], ast.Expr):
            raise self._refusal("is not arithmetic")
        self._value = self._read(tree.body[0].value)
        if not self.sources:
            raise self._refusal("names no column")

    def __call__(self, known: Any) -> Floats:
        """`known[column]` gives a source's values. A result that is not a finite number is a gap."""
        with np.errstate(all="ignore"):
            value = self._value(known)
        return np.where(np.isfinite(value), value, np.nan)

    def __reduce__(self) -> tuple[Any, ...]:
        return Formula, (self._name, self._text, self._finder)

    def _stand_in(self, quoted: re.Match[str]) -> str:
        self._quoted[word := f"__quoted{len(self._quoted)}"] = quoted[1]
        return word

    def _read(self, node: ast.expr) -> Callable[[Any], Any]:
        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) < 1e300:
                return lambda known: np.float64(number)
            case ast.Name(id=word):
                if (column := self._finder.find(self._quoted.get(word, word))) is None:
                    raise self._refusal(f"names {self._quoted.get(word, word)!r}, which is no column")
                self.sources.append(column)
                return lambda known: known[column]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self._apply(np.negative, [operand])
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _SIGNS:
                return self._apply(_SIGNS[type(sign)], [left, right])
            case ast.Call(func=ast.Name(id=word), args=operands, keywords=[]):
                if word in _FUNCTIONS and len(operands) == _FUNCTIONS[word].nin:
                    return self._apply(_FUNCTIONS[word], operands)
        raise self._refusal("is not arithmetic")

    def _apply(self, function: Any, operands: list[ast.expr]) -> Callable[[Any], Any]:
        parts = list(map(self._read, operands))
        return lambda known: function(*[part(known) for part in parts])

    def _refusal(self, fault: str) -> SufficeError:
        return SufficeError(
            f"The formula of {self._name!r}, {self._text!r}, {fault}. Use columns, numbers, + - * / ^ and "
            f"{listed(_FUNCTIONS, len(_FUNCTIONS))}. Put a name with spaces or signs in `backticks`."
        )
