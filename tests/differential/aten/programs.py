"""Whole programs, which torch.export traces: writes through views, strides, and control flow."""

import warnings

import numpy as np
import torch
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop
from torch.utils._pytree import tree_leaves

from differential.verdicts import Invalid


def _axis(x, n):
    return n % x.dim()


# Each gets a tensor and two drawn numbers.
_VIEWS = [
    lambda x, m, n: x.transpose(_axis(x, m), _axis(x, n)),
    lambda x, m, n: x[..., 1:] if m % 2 else x[:: 1 + n % 2],
    lambda x, m, n: x.select(_axis(x, m), -(n % 2)),
    lambda x, m, n: x.narrow(_axis(x, m), n % 2, 1),
    lambda x, m, n: x.reshape(-1) if m % 2 else x.flatten(_axis(x, n)),
    lambda x, m, n: x.reshape(x.shape[::-1]),
    lambda x, m, n: x.contiguous(),
    lambda x, m, n: x.ravel() if m % 2 else x.reshape(-1)[::2].ravel(),
    lambda x, m, n: x.unsqueeze(_axis(x, m)),
    lambda x, m, n: x.to([torch.float32, torch.float64][m % 2], copy=n % 3 == 0),
    lambda x, m, n: x.type_as(x).detach(),
    lambda x, m, n: torch.nn.functional.dropout(x, 0.5, training=False),
    lambda x, m, n: x.chunk(2, -1)[-(n % 2)],
    lambda x, m, n: x.unbind(-1)[-(n % 2)],
    lambda x, m, n: x.diagonal(n % 2, -2, -1),
    lambda x, m, n: x.unfold(-1, 1, 1 + n % 2),
    lambda x, m, n: x[None].expand(1 + n % 2, *x.shape),
    lambda x, m, n: torch.einsum("...i->i...", x),
    lambda x, m, n: x.clone() if m % 2 else x + 1,
]


def _assign(x, m, n):
    if m % 3 == 0:
        x[..., n % 2 :] = m
    elif m % 3 == 1:
        x[x > 0] = -n
    else:
        x[..., [0]] += 2.0


def _without_gradients(x, m, n):
    with torch.no_grad():
        x[..., :1].add_(m)


_WRITES = [
    lambda x, m, n: x.mul_(2 + m % 3),
    lambda x, m, n: x.add_(x.sum() / 8),
    lambda x, m, n: x.relu_(),
    lambda x, m, n: x.copy_(x.flip(-1)),
    lambda x, m, n: x.fill_(m) if n % 2 else x.masked_fill_(x < 0, m),
    lambda x, m, n: x.unsqueeze_(0) if m % 4 == 0 else x.neg_(),
    _assign,
    _without_gradients,
]


def _views(draw):
    steps = [(draw.chance(0.4), *draw.ints(4, 0, 99)) for _ in range(draw.int(3, 10))]

    def forward(self, x):
        values = [self.linear(x), self.state][: 1 + steps[0][1] % 2]
        for writes, kind, operand, m, n in steps:
            tensor = values[-1 - operand % min(len(values), 3)]
            if writes:
                _WRITES[kind % len(_WRITES)](tensor, m, n)
            else:
                values.append(_VIEWS[kind % len(_VIEWS)](tensor, m, n))
        return values[0], *(value * 1 for value in values)

    return forward


def _strided(name):
    def program(draw):
        order, sizes, strides = draw.permutation(3), draw.ints(2, 1, 3), draw.ints(2, 0, 4)
        offset = draw.choice([None, draw.int(0, 5)])
        return lambda self, x: getattr(torch, name)(
            self.linear(x).permute(order), sizes, strides, offset
        )

    return program


def _cond(draw):
    by_size = draw.chance(0.3)
    return lambda self, x: torch.cond(
        x.shape[0] > 2 if by_size else x.sum() > 0,
        lambda y: (self.linear(y).reshape(x.shape[0], -1), y.sum()),
        lambda y: (y.flatten(1).cos(), y.mean()),
        (x,),
    )


def _while_loop(draw):
    count = draw.int(0, 4)
    return lambda self, x: while_loop(
        lambda n, y: n < count, lambda n, y: (n + 1, self.linear(y).tanh()), (torch.tensor(0), x)
    )


def _map(draw):
    return lambda self, x: map_rows(lambda row, w: (row @ w, row.sum()), x, self.linear.weight)


def _scan(draw):
    reverse = draw.chance()
    return lambda self, x: scan(
        lambda total, row: (self.linear(total) + row, total * row), x[0] * 0, x, reverse=reverse
    )


PROGRAMS = {
    "views": _views,
    "as_strided": _strided("as_strided"),
    "as_strided_copy": _strided("as_strided_copy"),
    "higher_order:cond": _cond,
    "higher_order:while_loop": _while_loop,
    "higher_order:map_impl": _map,
    "higher_order:scan": _scan,
}


def export(rule, draw, path):
    """Write a drawn program. Return inputs, maybe of a new size, and torch's results."""
    torch.manual_seed(draw.int(0, 9999))
    module = type("Program", (torch.nn.Module,), {"forward": PROGRAMS[rule](draw)})()
    module.linear = torch.nn.Linear(4, 4).requires_grad_(False)
    module.register_buffer("state", torch.randn(2, 4))
    is_dynamic = draw.chance()
    x = torch.randn(draw.choice([2, 5]) if is_dynamic else 3, 2, 4)
    shapes = ({0: torch.export.Dim.DYNAMIC},) if is_dynamic else None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            program = torch.export.export(module, (torch.randn(3, 2, 4),), dynamic_shapes=shapes)
            program = program.run_decompositions() if draw.chance(0.25) else program
            torch.export.save(program, path)
            # Its guards reject the sizes that it is not made for.
            stored = tree_leaves(torch.export.load(path).module()(x.clone()))
            found = tree_leaves(module(x.clone()))
            # Tracing gets a few writes wrong, and then the program is not the module.
            torch.testing.assert_close(stored, found)
    except Exception as error:
        raise Invalid(str(error)[:100]) from None
    return {"x": x.numpy()}, [np.array(y.detach().numpy()) for y in found]
