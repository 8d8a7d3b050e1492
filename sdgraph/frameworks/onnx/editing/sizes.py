"""Sizes as polynomials of symbols, so that two open dims can be proved equal."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping

# The numbers of the symbols that are multiplied, in order.
Monomial = tuple[int, ...]

_MOST_TERMS, _HIGHEST_DEGREE = 8, 8


class Polynomial:
    """A sum of products of symbols, with whole coefficients. No symbol is negative."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __add__(self, other: "Size") -> "Size":
        terms = Counter(self.terms)
        terms.update(_terms(other))
        return _size(terms)

    def __mul__(self, other: "Size") -> "Size":
        terms = Counter[Monomial]()
        for ours, a in self.terms.items():
            for theirs, b in _terms(other).items():
                terms[tuple(sorted(ours + theirs))] += a * b
        return _size(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: "Size") -> "Size":
        return self + other * -1

    def __rsub__(self, other: "Size") -> "Size":
        return self * -1 + other


Size = int | Polynomial
Dims = tuple[Size, ...]


def _terms(size: Size) -> Mapping[Monomial, int]:
    return size.terms if isinstance(size, Polynomial) else {(): size} if size else {}


def _size(terms: Mapping[Monomial, int]) -> Size:
    kept = {monomial: factor for monomial, factor in terms.items() if factor}
    return Polynomial(kept) if any(kept) else kept.get((), 0)


def is_simple(size: Size) -> bool:
    """Return whether a size is small enough to go on computing with, and fits int64."""
    terms = _terms(size)
    return len(terms) <= _MOST_TERMS and all(
        len(monomial) <= _HIGHEST_DEGREE and -(1 << 63) <= factor < 1 << 63
        for monomial, factor in terms.items()
    )


def is_never_negative(size: Size) -> bool:
    return all(factor > 0 for factor in _terms(size).values())


def product(sizes: Iterable[Size]) -> Size | None:
    """Return the product, or None if it is not simple."""
    result: Size = 1
    for size in sizes:
        if not is_simple(result := result * size):
            return None
    return result


def quotient(dividend: Size | None, divisor: Size | None) -> Size | None:
    """Return the quotient if it is exact for all values of the symbols, and else None."""
    if dividend is None or divisor is None or divisor == 0:
        return None

    def leading(size: Size) -> tuple[Monomial, int]:
        return max(_terms(size).items(), key=lambda term: (len(term[0]), term[0]))

    result: Size = 0
    for _ in range(_MOST_TERMS + 1):
        if dividend == 0:
            return result
        (top, a), (bottom, b) = leading(dividend), leading(divisor)
        if a % b or Counter(bottom) - Counter(top):
            break
        term = _size({tuple(sorted((Counter(top) - Counter(bottom)).elements())): a // b})
        result, dividend = result + term, dividend - term * divisor
    return None


def factors_of(size: Size) -> list[Size]:
    """Return the coefficient and the symbols of a single product. A sum is its own only factor."""
    if len(terms := _terms(size)) != 1:
        return [size]
    ((monomial, factor),) = terms.items()
    return [factor, *(Polynomial({(symbol,): 1}) for symbol in monomial)]


class Symbols:
    """Makes the symbols. Two sizes that are made in the same way from equal ones get one symbol."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Polynomial] = {}
        # The sizes that each result of broadcasting is the largest of.
        self._members: dict[Size, frozenset[Size]] = {}

    def of(self, *key: Hashable) -> Polynomial:
        if key not in self._known:
            self._known[key] = Polynomial({(len(self._known),): 1})
        return self._known[key]

    def broadcast(self, sizes: Iterable[Size]) -> Size:
        """Return the size to which these broadcast."""
        distinct = set(sizes) - {1}
        if len(distinct) <= 1:
            return distinct.pop() if distinct else 1
        if numbers := [size for size in distinct if isinstance(size, int)]:
            return max(numbers)
        members = frozenset().union(*(self._members.get(size, {size}) for size in distinct))
        result = self.of("broadcast", members if len(members) <= 64 else frozenset(distinct))
        self._members[result] = members if len(members) <= 64 else frozenset([result])
        return result
