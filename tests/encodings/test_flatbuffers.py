"""The reader, builder and verifier on a schema that is not sd.graph's.

The flatbuffers package's own Builder and Table are the judges. They are used by slot number.
"""

import math
import os
import runpy
import shutil
import struct

import flatbuffers
import numpy as np
import pytest
from flatbuffers import number_types as types
from flatbuffers.table import Table
from support.paths import ROOT

import sdgraph
from sdgraph.core.problems import Report
from sdgraph.encodings.flatbuffers.builder import Builder
from sdgraph.encodings.flatbuffers.region import Region
from sdgraph.encodings.flatbuffers.rows import read_root
from sdgraph.encodings.flatbuffers.schema import Field, Schema, TableType
from sdgraph.encodings.flatbuffers.verifier import TableVerifier

TOOLS_FBS = """
namespace shop.tools;
table Drill { speed: int = -1; ratio: float = 0.1; limit: double = inf; }
table Brush { colour: string; }
table Rest {}
union Tool { Drill, Brush, Rest }
"""
PLAN_FBS = """
include "tools.fbs";
namespace shop;
table Step {
  name: string;
  old: int (deprecated);
  enabled: bool = true;
  tool: shop.tools.Tool;
  data: [ubyte] (force_align: 16);
  older: string (deprecated);
}
table Plan { steps: [Step]; }
root_type Plan;
file_identifier "PLAN";
"""
TENTH = float(np.float32(0.1))
SCHEMA = Schema(
    TableType("Brush", [Field("Brush.colour", 4, "string")]),
    TableType(
        "Drill",
        [
            Field("Drill.speed", 4, "i", default=-1),
            Field("Drill.ratio", 6, "f", default=TENTH),
            Field("Drill.limit", 8, "d", default=math.inf),
        ],
    ),
    TableType("Plan", [Field("Plan.steps", 4, "Step", is_vector=True)], identifier=b"PLAN"),
    TableType("Rest", []),
    TableType(
        "Step",
        [
            Field("Step.name", 4, "string"),
            Field("Step.enabled", 8, "?", default=1),
            Field("Step.tool_type", 10, "B"),
            Field("Step.tool", 12, "Tool", members={1: "Drill", 2: "Brush", 3: "Rest"}),
            Field("Step.data", 14, "B", is_vector=True, alignment=16),
        ],
        deprecated=[Field("Step.old", 6, "i"), Field("Step.older", 16, "string")],
    ),
)
DEFAULT_DRILL = {"speed": -1, "ratio": TENTH, "limit": math.inf}
TOOLS = [
    (1, DEFAULT_DRILL),
    (2, {"colour": "grün"}),
    (0, None),
    (1, {"speed": 0, "ratio": 0.0, "limit": 0.0}),
    (3, {}),
    (2, {"colour": None}),
    (1, {"speed": 7, "ratio": -0.0, "limit": 2.5}),
]
# Few tables are read by Rows, and many by Columns.
counts = pytest.mark.parametrize("count", [1, 7, 100])


def make_steps(count):
    return [
        {
            "name": f"s{n}",
            "enabled": n % 3 == 0,
            "tool_type": TOOLS[n % 7][0],
            "tool": TOOLS[n % 7][1],
            "data": bytes(range(n % 20)) if n % 4 != 1 else None,
        }
        for n in range(count)
    ]


def their_tool(builder, number, tool):
    if tool is None:
        return 0
    colour = builder.CreateString(tool["colour"]) if tool.get("colour") else 0
    builder.StartObject(3)
    if number == 1:
        builder.PrependInt32Slot(0, tool["speed"], -1)
        builder.PrependFloat32Slot(1, tool["ratio"], TENTH)
        builder.PrependFloat64Slot(2, tool["limit"], math.inf)
    else:
        builder.PrependUOffsetTRelativeSlot(0, colour, 0)
    return builder.EndObject()


def their_build(steps, extra_slot=None, identifier=b"PLAN"):
    builder, tables = flatbuffers.Builder(), []
    for step in steps:
        name = builder.CreateString(step["name"])
        data = 0 if step["data"] is None else builder.CreateByteVector(step["data"])
        tool = their_tool(builder, step["tool_type"], step["tool"])
        builder.StartObject(8)
        builder.PrependUOffsetTRelativeSlot(0, name, 0)
        builder.PrependBoolSlot(2, step["enabled"], True)
        builder.PrependUint8Slot(3, step["tool_type"], 0)
        builder.PrependUOffsetTRelativeSlot(4, tool, 0)
        builder.PrependUOffsetTRelativeSlot(5, data, 0)
        if extra_slot:
            builder.PrependInt32Slot(extra_slot, 1 << 30, 0)
        tables.append(builder.EndObject())
    builder.StartVector(4, len(tables), 4)
    for table in reversed(tables):
        builder.PrependUOffsetTRelative(table)
    vector = builder.EndVector()
    builder.StartObject(1)
    builder.PrependUOffsetTRelativeSlot(0, vector, 0)
    builder.Finish(builder.EndObject(), identifier)
    return bytes(builder.Output())


def their_steps(data):
    plan = Table(data, struct.unpack_from("<I", data)[0])
    start, count = plan.Vector(plan.Offset(4)), plan.VectorLen(plan.Offset(4))
    return [Table(data, plan.Indirect(start + 4 * n)) for n in range(count)]


def their_bytes(table, slot):
    return table.String(table.Pos + table.Offset(slot)) if table.Offset(slot) else None


def their_union(step):
    table = Table(b"", 0)
    step.Union(table, step.Offset(12))
    return table


def their_record(step):
    number, tool = step.GetSlot(10, 0, types.Uint8Flags), None
    if step.Offset(12):
        table, tool = their_union(step), {}
        if number == 1:
            tool["speed"] = table.GetSlot(4, -1, types.Int32Flags)
            tool["ratio"] = table.GetSlot(6, TENTH, types.Float32Flags)
            tool["limit"] = table.GetSlot(8, math.inf, types.Float64Flags)
        elif number == 2:
            colour = their_bytes(table, 4)
            tool["colour"] = colour and colour.decode()
    return {
        "name": their_bytes(step, 4).decode(),
        "enabled": step.GetSlot(8, True, types.BoolFlags),
        "tool_type": number,
        "tool": tool,
        "data": their_bytes(step, 14),
    }


def build(steps):
    builder = Builder(SCHEMA)
    return builder.to_bytes("Plan", builder.records("Plan", [{"steps": steps}]).item())


def region(data):
    return Region(SCHEMA, memoryview(data), "plan.bin", len(data))


def read(data):
    return list(read_root(region(data), "Plan").records()[0]["steps"])


def verify(data):
    """Return the verifier, and the problems that it found."""
    problems = []

    class Collector(Report):
        def add(self, item, message):
            problems.append(f"{item}: {message}")

    verifier = TableVerifier(region(data), Collector("plan.bin"), {"Step": ("step", "name")})
    verifier.verify_root("Plan")
    assert verifier.is_valid == (not problems)
    return verifier, problems


@counts
def test_we_read_what_their_builder_writes(count):
    steps = make_steps(count)
    # repr also compares types, and the signs of zeros.
    assert repr(read(their_build(steps))) == repr(steps)


@counts
def test_their_table_reads_what_we_write(count):
    steps = make_steps(count)
    data = build(steps)
    assert flatbuffers.util.BufferHasIdentifier(data, 0, b"PLAN")
    tables = their_steps(data)
    assert repr([their_record(table) for table in tables]) == repr(steps)
    assert not any(table.Offset(6) or table.Offset(16) for table in tables)
    assert {table.Vector(table.Offset(14)) % 16 for table in tables if table.Offset(14)} == {0}


@counts
@pytest.mark.parametrize("write", [build, their_build])
def test_the_verifier_accepts_both(count, write):
    verifier, problems = verify(write(make_steps(count)))
    assert (problems, verifier.unknown_fields, verifier.deprecated_fields) == ([], set(), set())


@counts
def test_defaults_are_left_out_and_zeros_are_not(count):
    drill = {"speed": 0, "ratio": 0.1, "limit": None}
    data = build([{"enabled": True, "tool_type": 1, "tool": drill}] * count)
    step = their_steps(data)[0]
    assert not step.Offset(8)
    assert [bool(their_union(step).Offset(slot)) for slot in (4, 6, 8)] == [True, False, False]
    assert [(s["enabled"], s["tool"]) for s in read(data)] == [
        (True, DEFAULT_DRILL | {"speed": 0})
    ] * count


@counts
@pytest.mark.parametrize(
    ("slot", "deprecated", "unknown"),
    [(1, {"Step.old"}, set()), (6, {"Step.older"}, set()), (7, set(), {"Step"})],
)
def test_deprecated_and_newer_fields_are_noticed_but_not_followed(count, slot, deprecated, unknown):
    data = their_build(make_steps(count), slot)
    verifier, problems = verify(data)
    assert not problems
    assert (verifier.deprecated_fields, verifier.unknown_fields) == (deprecated, unknown)
    assert read(data) == make_steps(count)


@counts
def test_a_newer_union_member_is_noticed_and_cannot_be_written(count):
    steps = make_steps(count)
    steps[-1] |= {"tool_type": 200, "tool": {}}
    data = their_build(steps)
    verifier, problems = verify(data)
    assert (problems, verifier.unknown_fields) == ([], {"Step"})
    assert read(data) == [*steps[:-1], steps[-1] | {"tool": None}]
    with pytest.raises(sdgraph.UnsupportedError, match=r"Step\.tool has no member number 200"):
        build(steps)


def test_a_wrong_identifier_is_refused():
    data = their_build(make_steps(1), identifier=b"PLOT")
    with pytest.raises(sdgraph.FormatError, match=r"plan\.bin: .* the identifier PLAN"):
        read(data)
    assert verify(data)[1] == [": is damaged: it does not have the identifier PLAN"]


def test_damage_inside_a_union_is_named():
    data = bytearray(their_build(make_steps(30)))
    brush = their_union(their_steps(data)[15])
    struct.pack_into("<I", data, brush.Indirect(brush.Pos + brush.Offset(4)), 1 << 20)
    assert verify(data)[1] == [
        "step 's15' at steps[15].tool.colour: is damaged: Brush.colour reaches outside the data"
    ]
    with pytest.raises(sdgraph.FormatError, match=r"Brush\.colour reaches outside"):
        read(data)


@pytest.fixture
def compile_schema(tmp_path):
    flatc = shutil.which(
        os.environ.get("FLATC") or str(ROOT / ".tools/flatc/bin/flatc")
    ) or shutil.which("flatc")
    if not flatc:
        reason = "needs flatc: run `make flatc`"
        pytest.fail(reason) if os.environ.get("SDGRAPH_REQUIRE_FLATC") else pytest.skip(reason)
    generate = runpy.run_path(str(ROOT / "scripts/generate.py"))

    def compile_texts(**texts):
        for name, text in texts.items():
            (tmp_path / f"{name}.fbs").write_text(text)
        generate["compile_schema"](flatc, sorted(tmp_path.glob("*.fbs")), tmp_path)
        return runpy.run_path(str(tmp_path / "schema.py"))["SCHEMA"]

    return compile_texts


def describe(schema):
    def fields(some):
        return [{name: getattr(field, name) for name in Field.__slots__} for field in some]

    return {
        name: (table.identifier, fields(table.fields.values()), fields(table.deprecated))
        for name, table in schema.items()
    }


def test_the_compiler_gives_this_schema(compile_schema, tmp_path):
    assert describe(compile_schema(plan=PLAN_FBS, tools=TOOLS_FBS)) == describe(SCHEMA)
    tool = runpy.run_path(str(tmp_path / "enums.py"))["Tool"]
    assert [member.name for member in tool] == ["NONE", "Drill", "Brush", "Rest"]


@pytest.mark.parametrize(
    ("text", "feature"),
    [
        ("struct Point { x: int; }", "structs"),
        ("table One {} union Some { One } table Many { all: [Some]; }", "vectors of unions"),
        ("table One { x: int = null; }", "optional scalars"),
        ("table B {} table One { x: B; }", "a type named B"),
        ("namespace a; table One {} namespace b; table One { x: int; }", "two types of one name"),
    ],
)
def test_the_compiler_refuses_what_would_be_misread(compile_schema, text, feature):
    with pytest.raises(SystemExit, match=f"does not support {feature}"):
        compile_schema(bad=text)
