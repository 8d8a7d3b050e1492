"""Drawn conditionals and loops, in the notation of tests/real/samediff/Program.java."""

import numpy as np


def drawn_program(draw, outermost):
    """An expression of the vector x and the scalar n, and its feeds. `outermost` is if or while."""
    feeds = {"x": np.float32(draw.ints(draw.size(1), -3, 3)), "n": np.array(draw.int(-1, 4), "f4")}
    return " ".join(_Writer(draw).vector(["x"], ["n"], 3, outermost)), feeds


class _Writer:
    """Each method gets the names that are in scope, and gives words."""

    def __init__(self, draw):
        self._draw, self._loops = draw, 0

    def vector(self, vectors, scalars, depth, kind=None):
        draw, inner = self._draw, (vectors, scalars, depth - 1)
        kinds = ["name", "neg", "add", "sub", "mul", "if", "if", "while"] if depth else ["name"]
        kind = kind or draw.choice(kinds)
        if kind == "name":
            return [draw.choice(vectors)]
        if kind == "neg":
            return [kind, *self.vector(*inner)]
        if kind == "mul":
            return [kind, *self.vector(*inner), self._operand(scalars)]
        if kind == "if":
            return [kind, *self._test(vectors, scalars), *self._side(*inner), *self._side(*inner)]
        if kind == "while":
            return self._loop(*inner)
        return [kind, *self.vector(*inner), *self.vector(*inner)]

    def _side(self, vectors, scalars, depth):
        """One that reads nothing from outside does not wait for the condition."""
        if self._draw.chance(0.05):
            return [self._scalar([])]
        return self.vector(vectors, scalars, depth)

    def _scalar(self, scalars):
        return self._draw.choice([*scalars, *scalars, str(self._draw.int(-1, 3))])

    def _operand(self, scalars):
        return f"#{self._draw.int(-1, 3)}" if self._draw.chance(0.3) else self._scalar(scalars)

    def _test(self, vectors, scalars):
        sides = [["sum", self._draw.choice(vectors)], [self._scalar(scalars)]]
        first, second = (sides[place] for place in self._draw.permutation(2))
        return ["less", *first, *second]

    def _loop(self, vectors, scalars, depth):
        """A counter runs to a bound.

        Java runs few loops but those whose starts are computed, and whose bodies read nothing from
        outside. So most are drawn like that.
        """
        draw, self._loops = self._draw, self._loops + 1
        counter, value = f"i{self._loops}", f"v{self._loops}"
        zero = ["mul", scalars[0], "#0"] if draw.chance(0.8) else ["0"]
        start = ["neg"] * draw.chance(0.8) + self.vector(vectors, scalars, depth)
        test = ["less", counter, self._operand(scalars)]
        outer = (vectors, scalars) if draw.chance(0.2) else ([], [])
        body = self.vector([value, *outer[0]], [counter, *outer[1]], depth)
        step = ["add", counter, draw.choice(["1", "#1"])]
        return ["while", "2", counter, *zero, value, *start, *test, *step, *body]
