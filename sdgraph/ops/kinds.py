"""The traits that whole families of operators share, as keywords for an op table."""

from typing import Any

from sdgraph.fb.generated.enums import OpClass, OpType


def _traits(**fields: object) -> dict[str, Any]:
    """Return keywords for an OpDef, in which each field has a type of its own."""
    return fields


def _kind(op_type: OpType, op_class: OpClass, **traits: object) -> dict[str, Any]:
    return _traits(op_type=op_type, op_class=op_class, **traits)


_FIRST, _EITHER = ((0, 0),), ((0, 0), (1, 0))

UNARY = _kind(OpType.TRANSFORM_SAME, OpClass.TRANSFORM, in_place=_FIRST)
FLOATING = _kind(OpType.TRANSFORM_STRICT, OpClass.TRANSFORM, in_place=_FIRST)
CONVERTING = _kind(OpType.TRANSFORM_ANY, OpClass.TRANSFORM)
SCALAR = _kind(OpType.SCALAR, OpClass.TRANSFORM, in_place=_FIRST)
PAIRWISE = _kind(OpType.PAIRWISE, OpClass.TRANSFORM, in_place=_EITHER)
COMPARING = _kind(OpType.PAIRWISE_BOOL, OpClass.TRANSFORM)
BROADCAST = _kind(OpType.BROADCAST, OpClass.TRANSFORM, in_place=_EITHER)
BROADCAST_COMPARING = _kind(OpType.BROADCAST_BOOL, OpClass.TRANSFORM)
REDUCING = _kind(OpType.REDUCE_SAME, OpClass.REDUCTION)
INDEX_REDUCING = _kind(OpType.INDEX_REDUCE, OpClass.REDUCTION)
# Keeps its input's shape, but looks at several elements for each result.
NORMALISING = _kind(OpType.CUSTOM, OpClass.TRANSFORM)
RESHAPING = _kind(OpType.SHAPE, OpClass.MULTIPLICATOR, in_place=_FIRST)
MOVING = _kind(OpType.SHAPE, OpClass.MULTIPLICATOR)
RANDOM = _kind(OpType.RANDOM, OpClass.MULTIPLICATOR)
SOURCE = _kind(OpType.VARIABLE, OpClass.MULTIPLICATOR)
CALL = _kind(OpType.GRAPH, OpClass.GRAPH)
CONDITIONAL = _kind(OpType.LOGIC, OpClass.CONDITIONAL)
LOOP = _kind(OpType.LOGIC, OpClass.LOOP)

COMMUTATIVE = _traits(flags=("is_commutative",))
AGGREGATE = _traits(flags=("is_commutative", "is_aggregate"))
STATEFUL = _traits(flags=("is_stateful",))
IGNORES_SECOND = _traits(ignored_inputs=(1,))


def by_name(*families: tuple[dict[str, object], str]) -> dict[str, dict[str, Any]]:
    """Return the traits of each op, from pairs of a family's traits and its ops' names.

    It serves the dialects whose signatures come from elsewhere.
    """
    return {name: traits for traits, names in families for name in names.split()}
