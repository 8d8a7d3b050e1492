"""Reading a pickle as data. Nothing that it names is imported or called.

A name becomes a `Global`, and a call an `Instance` that records its arguments. Dicts and sets are
Instances too, so that no key is ever hashed.
"""

import codecs
import pickletools
import struct
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.core.payload import Chunk, decode_text

DICT, SET = "builtins.dict", "builtins.set"
_OLD_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}
_LONGEST_LINE = 1 << 16


@dataclass(frozen=True, slots=True)
class Global:
    """A class, a function or a constant, by its module and its name."""

    name: str


@dataclass(eq=False, slots=True)
class Instance:
    """The result of a call, with all that the pickle then gives it."""

    # The name of what is called; empty if that is itself the result of a call.
    name: str
    args: tuple[Any, ...] = ()
    state: Any = None
    # Keys and values, in turn.
    pairs: list[Any] = field(default_factory=list)
    items: list[Any] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Persistent:
    """A reference to an object outside the pickle."""

    key: Any


class Pickle(NamedTuple):
    """A pickle's object, where it ends, and the names and the outside references in it."""

    value: Any
    end: int
    names: dict[str, None]
    persistent: list[Persistent]


class CutShort(FormatError):
    """The data ends before the pickle does."""


def _codes(names: str) -> dict[int, str]:
    return {ord(op.code): op.name for op in pickletools.opcodes if op.name in names.split()}


_NAMES = {ord(op.code): op.name for op in pickletools.opcodes}
# The opcodes that are followed by one number, with its format.
_NUMBERS = {
    code: struct.Struct(layout)
    for layout, names in {
        "B": "BININT1 BINGET BINPUT PROTO LONG1 SHORT_BINBYTES SHORT_BINSTRING SHORT_BINUNICODE",
        "<H": "BININT2",
        "<i": "BININT",
        "<I": "LONG_BINGET LONG_BINPUT LONG4 BINBYTES BINSTRING BINUNICODE",
        "<Q": "BINBYTES8 BINUNICODE8 BYTEARRAY8 FRAME",
        ">d": "BINFLOAT",
    }.items()
    for code in _codes(names)
}
_PUTS, _GETS = _codes("BINPUT LONG_BINPUT"), _codes("BINGET LONG_BINGET")
_PUSHED = _codes("BININT BININT1 BININT2 BINFLOAT")
_TEXTS = _codes("BINUNICODE SHORT_BINUNICODE BINUNICODE8")
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LINES = _codes("INT LONG FLOAT STRING UNICODE GET PUT PERSID GLOBAL INST")
_STOP = ord(".")


def read_pickle(data: Chunk, start: int = 0) -> Pickle:
    """Read the pickle at `start`."""
    machine = _Machine(data, start)
    try:
        return machine.run()
    except (IndexError, KeyError, TypeError, ValueError, AttributeError, struct.error) as error:
        if machine.position >= len(data) or isinstance(error, struct.error):
            raise CutShort("its pickle is cut short") from None
        raise FormatError(f"its pickle is damaged, near byte {machine.position:,}") from None


class _Machine:
    """The stack and the memo of one pickle."""

    def __init__(self, data: Chunk, start: int) -> None:
        self._data, self.position = data, start
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}
        self._names: dict[str, None] = {}
        self._persistent: list[Persistent] = []

    def run(self) -> Pickle:
        data, stack, memo = self._data, self._stack, self._memo
        while (code := data[self.position]) != _STOP:
            self.position += 1
            if (layout := _NUMBERS.get(code)) is None:
                self._line_op(_LINES[code]) if code in _LINES else self._plain_op(_NAMES[code])
                continue
            (number,) = layout.unpack_from(data, self.position)
            self.position += layout.size
            if code in _PUTS:
                memo[number] = stack[-1]
            elif code in _GETS:
                stack.append(memo[number])
            elif code in _PUSHED:
                stack.append(number)
            elif code in _TEXTS:
                stack.append(str(self._take(number), "utf-8", "surrogatepass"))
            elif _NAMES[code] not in ("PROTO", "FRAME"):
                stack.append(_from_bytes(_NAMES[code], bytes(self._take(number))))
        return Pickle(stack.pop(), self.position + 1, self._names, self._persistent)

    def _take(self, size: int) -> Chunk:
        if self.position + size > len(self._data):
            raise CutShort("its pickle is cut short")
        self.position += size
        return self._data[self.position - size : self.position]

    def _marked(self) -> list[Any]:
        items = self._stack[(start := self._marks.pop()) :]
        del self._stack[start:]
        return items

    def _global(self, module: str, name: str) -> Global:
        self._names[full := _OLD_MODULES.get(module, module) + "." + name] = None
        return Global(full)

    def _plain_op(self, op: str) -> None:
        stack = self._stack
        match op:
            case "MARK":
                self._marks.append(len(stack))
            case "TUPLE":
                stack.append(tuple(self._marked()))
            case "REDUCE" | "NEWOBJ":
                stack.append(_instance(*reversed((stack.pop(), stack.pop()))))
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple([stack.pop() for _ in range(int(op[-1]))][::-1]))
            case "NONE" | "NEWTRUE" | "NEWFALSE" | "EMPTY_TUPLE":
                stack.append(_CONSTANTS[op])
            case "BINPERSID":
                stack.append(Persistent(stack.pop()))
                self._persistent.append(stack[-1])
            case "MEMOIZE":
                self._memo[len(self._memo)] = stack[-1]
            case "EMPTY_DICT" | "DICT":
                stack.append(Instance(DICT, pairs=self._marked() if op == "DICT" else []))
            case "EMPTY_SET" | "FROZENSET":
                stack.append(Instance(SET, items=self._marked() if op == "FROZENSET" else []))
            case "EMPTY_LIST" | "LIST":
                stack.append(self._marked() if op == "LIST" else [])
            case "SETITEM" | "SETITEMS":
                pairs = self._marked() if op == "SETITEMS" else [stack.pop(-2), stack.pop()]
                if len(pairs) % 2:
                    raise ValueError(op)
                stack[-1].pairs.extend(pairs)
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = [stack.pop()] if op == "APPEND" else self._marked()
                (stack[-1] if isinstance(stack[-1], list) else stack[-1].items).extend(items)
            case "BUILD":
                stack[-2].state = stack[-1]
                stack.pop()
            case "STACK_GLOBAL":
                module, name = stack.pop(-2), stack.pop()
                if (
                    type(module) is not str
                    or type(name) is not str
                    or len(module + name) > _LONGEST_LINE
                ):
                    raise TypeError(op)
                stack.append(self._global(module, name))
            case "NEWOBJ_EX":
                keywords, args = stack.pop(), stack.pop()
                stack.append(_instance(stack.pop(), (args, keywords)))
            case "OBJ":
                callee, *rest = self._marked()
                stack.append(_instance(callee, tuple(rest)))
            case "POP":
                self._marks.pop() if self._marks[-1:] == [len(stack)] else stack.pop()
            case "POP_MARK":
                self._marked()
            case "DUP":
                stack.append(stack[-1])
            case _:
                raise UnsupportedError(
                    f"its pickle has the opcode {op}, which needs more than the file"
                )

    def _line(self) -> bytes:
        for size in (64, _LONGEST_LINE):
            line, newline, _ = bytes(self._data[self.position : self.position + size]).partition(
                b"\n"
            )
            if newline:
                self.position += len(line) + 1
                return line
        self.position += len(line)
        raise ValueError("a line has no end")

    def _line_op(self, op: str) -> None:
        line, stack = self._line(), self._stack
        match op:
            case "GLOBAL":
                stack.append(self._global(line.decode(), self._line().decode()))
            case "INST":
                callee = self._global(line.decode(), self._line().decode())
                stack.append(_instance(callee, tuple(self._marked())))
            case "INT" | "LONG":
                stack.append(
                    line == b"01" if line in (b"00", b"01") else int(line.removesuffix(b"L"))
                )
            case "FLOAT":
                stack.append(float(line))
            case "STRING":
                stack.append(_from_bytes("BINSTRING", codecs.escape_decode(line[1:-1])[0]))
            case "UNICODE":
                stack.append(line.decode("raw-unicode-escape"))
            case "GET":
                stack.append(self._memo[int(line)])
            case "PUT":
                self._memo[int(line)] = stack[-1]
            case _:
                stack.append(Persistent(line.decode()))


def _instance(callee: object, args: object) -> Instance:
    if type(args) is not tuple:
        raise TypeError("the arguments are no tuple")
    return Instance(callee.name, args) if type(callee) is Global else Instance("", (callee, args))


def _from_bytes(op: str, data: bytes) -> object:
    if op.startswith("LONG"):
        return int.from_bytes(data, "little", signed=True)
    # Python 2 has one type for text and for bytes.
    return decode_text(data) if "STRING" in op else data
