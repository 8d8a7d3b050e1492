"""A node's Params message, as plain attributes."""

from typing import Any

import numpy as np

from sdgraph.core.attributes import Attrs, EmptyList
from sdgraph.core.errors import UnsupportedError
from sdgraph.encodings.protobuf.messages import Message, assign, enum_name

# Where each attribute stands under Params. `stride` is a pool's or a convolution's.
_PATHS = {
    "padding": ("conv_params",),
    "stride": ("conv_params",),
    "pool_size": ("pool_params",),
    "concat_axis": ("concat_params",),
    "split_axis": ("split_params",),
    "padding_size": ("padding_params",),
    "activation": ("act_params",),
    "slope": ("act_params", "lrelu_params"),
    "alpha": ("act_params", "elu_params"),
    "lambda_param": ("act_params", "elu_params"),
    "min": ("act_params", "hard_tanh_params"),
    "max": ("act_params", "hard_tanh_params"),
}
_POOLS = ("MaxPooling", "AveragePooling")


def attrs_of(params: Message) -> Attrs:
    attrs: Attrs = {}
    if chosen := params.WhichOneof("value"):
        attrs |= _fields_of(getattr(params, chosen))
    activation = params.act_params
    if activation.activation:
        attrs["activation"] = enum_name(activation, "activation")
    if chosen := activation.WhichOneof("value"):
        attrs |= _fields_of(getattr(activation, chosen))
    return attrs


def _fields_of(message: Message) -> Attrs:
    attrs: Attrs = {}
    for field in message.DESCRIPTOR.fields:
        value: Any = (
            enum_name(message, field.name) if field.enum_type else getattr(message, field.name)
        )
        if isinstance(value, float):
            value = _shortest(value)
        elif not isinstance(value, int | str):
            value = tuple(value) or EmptyList.INT
        attrs[field.name] = value
    return attrs


def _shortest(number: float) -> float:
    """The 0.1 that the file says, rather than the 0.10000000149 that a float32 holds."""
    short = float(str(np.float32(number)))
    return short if np.float32(short) == np.float32(number) else number


def fill_params(params: Message, op: str, attrs: Attrs) -> None:
    is_pool = "pool_size" in attrs or (op in _POOLS and "padding" not in attrs)
    for name, value in attrs.items():
        if name not in _PATHS:
            raise UnsupportedError(f"SMAUG has no parameter {name!r}")
        message = params
        for step in ("pool_params",) if name == "stride" and is_pool else _PATHS[name]:
            rival = message.WhichOneof("value")
            if step != "act_params" and rival not in (None, step):
                raise UnsupportedError(f"parameter {name!r} cannot go with those of {rival}")
            message = getattr(message, step)
            message.SetInParent()
        assign(message, name, () if isinstance(value, EmptyList) else value)
