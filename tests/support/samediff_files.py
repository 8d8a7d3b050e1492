"""Files such as SameDiff writes, made with flatbuffers.Builder and flatc's classes."""

from importlib import import_module

import flatbuffers
import numpy as np

VARIABLE, CONSTANT, ARRAY, PLACEHOLDER, SEQUENCE = range(5)
CODES = {"bool": 1, "float16": 3, "float32": 5, "float64": 6, "int8": 7, "int16": 8, "int32": 9}
CODES |= {"int64": 10, "uint8": 11, "uint16": 12, "uint32": 13, "uint64": 14, "bfloat16": 17}


class Table(dict):
    """Field values: scalars, strings, numpy vectors, tables, and lists of strings or tables."""

    def __init__(self, kind, /, **fields):
        super().__init__(fields)
        self.kind = kind


def build(root):
    builder, built = flatbuffers.Builder(1024), {}

    def place(value):
        if not isinstance(value, str | np.ndarray | list | Table):
            return value
        # The same object twice is one object in the file.
        if id(value) not in built:
            built[id(value)] = place_new(value)
        return built[id(value)]

    def place_new(value):
        if isinstance(value, str):
            return builder.CreateString(value)
        if isinstance(value, np.ndarray):
            return builder.CreateNumpyVector(value)
        if isinstance(value, list):
            items = [place(item) for item in value]
            builder.StartVector(4, len(items), 4)
            for item in reversed(items):
                builder.PrependUOffsetTRelative(item)
            return builder.EndVector()
        module = import_module(f"sdgraph.fb.generated.{value.kind}")
        fields = {name: place(item) for name, item in value.items() if item is not None}
        module.Start(builder)
        for name, item in fields.items():
            getattr(module, f"Add{name[0].upper()}{name[1:]}")(builder, item)
        return module.End(builder)

    builder.Finish(place(root))
    return bytes(builder.Output())


def longs(*numbers):
    return np.array(numbers, np.int64)


def ints(*numbers):
    return np.array(numbers, np.int32)


def raw_array(info, data, dtype, byte_order=1):
    buffer = None if data is None else np.frombuffer(data, np.int8)
    return Table("FlatArray", shape=longs(*info), buffer=buffer, dtype=dtype, byteOrder=byte_order)


def flat_array(values, order="C", big_endian=True):
    values = np.array(values, order=order)
    strides = [step // values.itemsize for step in values.strides]
    info = values.ndim, *values.shape, *strides, 8192, 1, ord(order.lower())
    data = (values.byteswap() if big_endian else values).tobytes(order)
    return raw_array(info, data, CODES[values.dtype.name], int(big_endian))


def string_array(items, early=False):
    encoded = [item.encode() for item in items]
    offsets = np.cumsum([0, *map(len, encoded)])
    table = np.array([len(items), *offsets], ">i8") if early else offsets.astype("<i8")
    return raw_array((1, len(items), 1, 1 << 20, 1, 99), table.tobytes() + b"".join(encoded), 50)


def pair(first, second=0):
    return Table("IntPair", first=first, second=second)


def variable(name, number, kind=CONSTANT, array=None, dtype=5, index=0, **fields):
    return Table(
        "FlatVariable",
        id=pair(number, index),
        name=name,
        dtype=dtype,
        ndarray=array,
        variabletype=kind,
        **fields,
    )


def constants(**arrays):
    variables = [
        variable(name, n, array=array, dtype=array["dtype"])
        for n, (name, array) in enumerate(arrays.items(), 1)
    ]
    return Table("FlatGraph", variables=variables, nodes=[])


def training_graph():
    """A loop around a product, with all that training and M2.1 add to a file."""
    weight = np.arange(6, dtype=np.float32).reshape(2, 3)
    properties = [
        Table("FlatProperties", name="axis", i=ints(1)),
        Table("FlatProperties", name="dimensions", l=longs(4, 5), shape=ints(2)),
        Table("FlatProperties", name="grid", d=np.arange(4.0), shape=ints(2, 2)),
        Table("FlatProperties", name="mode", s=["SAME"], i=ints(), shape=ints()),
        Table("FlatProperties", name="table", a=[flat_array(np.int64([7, 8]))]),
        Table("FlatProperties", name="unset"),
    ]

    def node(name, number, op, kind, op_number, inputs, row, **fields):
        fields |= {
            "inputPaired": [pair(n) for n in inputs],
            "output": ints(row),
            "outputNames": [name],
        }
        return Table(
            "FlatNode",
            id=number,
            name=name,
            opName=op,
            opType=kind,
            opNum=op_number,
            device=-1,
            **fields,
        )

    return Table(
        "FlatGraph",
        id=119,
        variables=[
            variable("x", 10, PLACEHOLDER, shape=longs(-1, 2)),
            variable(
                "w",
                20,
                VARIABLE,
                flat_array(weight),
                controlDepForOp=["product"],
                controlDepsForVar=["loss"],
            ),
            variable("merge", 3, ARRAY),
            variable("product", 2, ARRAY),
            variable("loss", 1, ARRAY, controlDeps=["merge"]),
            variable("history", 30, SEQUENCE),
        ],
        nodes=[
            node("loss", 1, "relu", 10, 39, [2], 4, scalar=flat_array(np.float32(0))),
            node(
                "product",
                2,
                "mmul",
                21,
                -273014250715117663,
                [3, 20],
                3,
                properties=properties,
                extraInteger=longs(0, 1),
                extraParams=np.array([0.5]),
                extraBools=np.array([True]),
                dimensions=ints(1),
                extraTypes=np.int8([5]),
                extraStrings=["frame"],
                controlDeps=["x"],
                varControlDeps=["w"],
                scopeName="inner",
            ),
            node("merge", 3, "merge", 119, 60, [10, 2], 2, controlDepFor=["loss"]),
        ],
        outputs=[],
        configuration=Table("FlatConfiguration", id=-1, outputMode=3, timestats=True),
        placeholders=["x"],
        lossVariables=["loss"],
        trainingConfig='{"updater": {"@class": "Adam"}}',
        updaterState=[
            Table(
                "UpdaterState",
                paramName="w",
                updaterStateKeys=["M", "V"],
                updaterStateValues=[flat_array(weight + 1), flat_array(weight + 2)],
            )
        ],
        metadataKeys=[
            Table(
                "SequenceItem",
                name="history",
                associatedVariable=[flat_array(weight), flat_array(np.int32(5))],
            )
        ],
    )
