"""Symbolic sizes, which a program has as sympy's text. They are parsed, and never evaluated."""

import re
from functools import lru_cache

from sdgraph.core import limits
from sdgraph.core.errors import FormatError

_TOKEN = re.compile(r"\s*(?:(\w+)\(|(\w+=)?(-?[\w.]+|'[^'\\]*')|([,)]))")
# Up to torch 2.5, a size is such text already.
_WRITTEN_OUT = re.compile(r"(?!.*Integer\()[\w +*/%(),.-]+")
_INFIX = {"Add": " + ", "Mul": "*", "Pow": "**", "FloorDiv": "//", "Mod": "%", "PythonMod": "%"}


@lru_cache(1024)
def dim_of(expression: str) -> int | str:
    """Return a size as a number, or as short text such as `8*s70`. Equal texts are equal sizes."""
    if _WRITTEN_OUT.fullmatch(expression) and expression.count("(") == expression.count(")"):
        return _number_or_text(expression)
    # The calls that are open, each with its arguments so far.
    calls: list[tuple[str, list[str]]] = [("", [])]
    position, end = 0, len(expression.rstrip())
    while position < end and (match := _TOKEN.match(expression, position)):
        function, keyword, atom, sign = match.groups()
        if function:
            limits.enforce("the nesting of a symbolic size", len(calls), limits.MAX_MESSAGE_NESTING)
            calls.append((function, []))
        elif atom and not keyword:
            calls[-1][1].append(atom.strip("'"))
        elif sign == ")":
            if len(calls) == 1:
                break
            text = _spelled(*calls.pop())
            calls[-1][1].append(text)
        position = match.end()
    if position < end or len(calls) > 1 or len(calls[0][1]) != 1 or not (text := calls[0][1][0]):
        raise FormatError(f"its size {expression!r:.80} is no symbolic expression")
    return _number_or_text(text)


def _number_or_text(text: str) -> int | str:
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else text


def _spelled(function: str, arguments: list[str]) -> str:
    if function in ("Symbol", "Integer", "Float") and len(arguments) == 1:
        return arguments[0]
    if function not in _INFIX or len(arguments) < 2:
        return f"{function}({', '.join(arguments)})"
    plain = r".*" if function == "Add" else r"\w+"
    return _INFIX[function].join(a if re.fullmatch(plain, a) else f"({a})" for a in arguments)
