"""How SameDiff numbers its operators, and where a node keeps its arguments."""

from functools import cache, lru_cache

from sdgraph.fb.generated.enums import OpType

# FlatNode's positional arguments, which callers see as attributes of these names.
ARGUMENT_SLOTS = (
    "extraInteger",
    "extraParams",
    "extraBools",
    "extraTypes",
    "extraStrings",
    "dimensions",
    "scalar",
)
# Goes before the name of a property that a slot also has.
PROPERTY_PREFIX = "property:"

# SameDiff finds these by family and number, and ignores their names.
_NUMBERED_FAMILIES = {
    OpType.SCALAR: {
        "add_scalar": 0,
        "sub_scalar": 1,
        "mul_scalar": 2,
        "div_scalar": 3,
        "rdiv_scalar": 4,
        "rsub_scalar": 5,
        "max_scalar": 6,
        "scalar_min": 13,
        "set_scalar": 14,
        "fmod_scalar": 18,
        "pow": 31,
        "leakyrelu": 35,
        "relu": 39,
        "relu6": 40,
        "log_x": 38,
        "step": 41,
    },
    OpType.SCALAR_BOOL: {
        "equals_scalar": 0,
        "greaterthan_scalar": 1,
        "lessthan_scalar": 2,
        "greaterthanorequal_scalar": 4,
        "notequals_scalar": 6,
        "lessthanorequal_scalar": 11,
    },
    OpType.TRANSFORM_STRICT: {
        "cos": 22,
        "exp": 23,
        "log": 24,
        "sigmoid": 26,
        "sin": 27,
        "softplus": 28,
        "softsign": 34,
        "tanh": 29,
        "selu": 42,
        "swish": 43,
        "erf": 45,
        "acos": 30,
        "asin": 31,
        "atan": 32,
        "hardtanh": 33,
        "hard_sigmoid": 36,
        "rational_tanh": 37,
        "rectified_tanh": 38,
        "sinh": 39,
        "cosh": 40,
        "tan": 41,
        "log1p": 44,
        "acosh": 46,
        "asinh": 47,
        "logsigmoid": 49,
        "erfc": 50,
        "expm1": 51,
        "atanh": 52,
        "gelu": 53,
        "precise_gelu": 55,
    },
    OpType.TRANSFORM_FLOAT: {"sqrt": 1, "rsqrt": 3},
    OpType.TRANSFORM_SAME: {
        "abs": 0,
        "sign": 1,
        "neg": 3,
        "round": 4,
        "cube": 6,
        "Reciprocal": 11,
        "square": 12,
        "ceil": 17,
        "floor": 18,
    },
    OpType.TRANSFORM_BOOL: {"isinf": 1, "isnan": 2, "isfinite": 3},
    OpType.REDUCE_FLOAT: {
        "reduce_mean": 0,
        "amean": 1,
        "reduce_norm1": 2,
        "reduce_norm2": 3,
        "reduce_normmax": 4,
        "reduce_sqnorm": 7,
        "entropy": 8,
        "logentropy": 9,
        "shannonentropy": 10,
    },
    OpType.REDUCE_LONG: {"countNonZero": 0, "countZero": 1},
    OpType.REDUCE_SAME: {
        "reduce_sum": 0,
        "reduce_max": 1,
        "reduce_min": 2,
        "reduce_prod": 3,
        "asum": 4,
        "amax": 5,
        "amin": 6,
    },
    OpType.REDUCE_BOOL: {"any": 0, "all": 1},
    OpType.LOGIC: {
        "switch": 30,
        "merge": 60,
        "loop_cond": 70,
        "next_iteration": 80,
        "exit": 90,
        "enter": 100,
    },
}
_NUMBERED = {
    name: (int(family), number)
    for family, numbers in _NUMBERED_FAMILIES.items()
    for name, number in numbers.items()
}
# The ops whose number is the hash of another name.
_HASHED_AS = {
    "mmul": "matmul",
    "stridedslice": "strided_slice",
    "linspace": "lin_space",
    "ClipByValue": "clipbyvalue",
    "tensorarrayv3": "create_list",
    **{
        f"tensorarray{verb}v3": f"{verb}_list"
        for verb in ("read", "write", "size", "scatter", "gather", "split")
    },
}
_MASK = (1 << 64) - 1


@lru_cache(1024)
def op_identity(name: str) -> tuple[int, int]:
    """Return the opType and opNum of the op with this name."""
    return _NUMBERED.get(name) or (int(OpType.CUSTOM), custom_op_hash(_HASHED_AS.get(name, name)))


def name_of_numbered_op(op_type: int, number: int) -> str:
    """Return the op of a node that has no opName. An unknown one is named FAMILY#number."""
    family = next((kind.name for kind in OpType if kind == op_type), op_type)
    known = (name for name, identity in _NUMBERED.items() if identity == (op_type, number))
    return next(known, f"{family}#{number}")


def custom_op_hash(name: str) -> int:
    """Return the opNum of a custom op: SameDiff's hash of its name, as a signed 64-bit integer."""
    table = _hash_table()
    value = 0xBB40E64DA205B064
    for byte in name.encode(errors="replace"):
        for index in (byte, 0):
            value = (value * 7664345821815920749 & _MASK) ^ table[index]
    return value - (value >> 63 << 64)


@cache
def _hash_table() -> list[int]:
    table, state = [], 0x544B2FBACAAF1684
    for _ in range(256):
        for _ in range(31):
            state ^= state >> 7
            state ^= state << 11 & _MASK
            state ^= state >> 10
        table.append(state)
    return table
