"""Converting a node's Params message to and from plain attributes."""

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
    """Return the fields of a Params message as flat attributes."""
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
        value = enum_name(message, field.name) if field.enum_type else getattr(message, field.name)
        if isinstance(value, float):
            value = _shortest(value)
        elif not isinstance(value, int | str):
            value = tuple(value) or EmptyList.INT
        attrs[field.name] = value
    return attrs


def _shortest(number: float) -> float:
    """Return the shortest decimal with the same float32: 0.1 rather than 0.10000000149."""
    short = float(str(np.float32(number)))
    return short if np.float32(short) == np.float32(number) else number


def fill_params(params: Message, op: str, attrs: Attrs) -> None:
    """Fill a Params message from a node's attributes, or raise UnsupportedError."""
    is_pool = "pool_size" in attrs or (op in _POOLS and "padding" not in attrs)
    for name, value in attrs.items():
        if name not in _PATHS:
            raise UnsupportedError(f"SMAUG has no parameter {name!r}")
        message = params
        for step in ("pool_params",) if name == "stride" and is_pool else _PATHS[name]:
            other = message.WhichOneof("value")
            if step != "act_params" and other not in (None, step):
                raise UnsupportedError(f"parameter {name!r} cannot go with those of {other}")
            message = getattr(message, step)
            message.SetInParent()
        assign(message, name, () if isinstance(value, EmptyList) else value)
