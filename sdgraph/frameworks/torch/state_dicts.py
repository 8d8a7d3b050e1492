"""An index of a plain state dict, which most published checkpoints are.

Its pickle repeats one run of opcodes for each tensor. A pattern finds those runs far more quickly
than they can be read, and each is then read when its tensor is asked for.
"""

import re
from collections.abc import Mapping, Sequence

from sdgraph.core.errors import Error
from sdgraph.core.on_demand import OnDemand
from sdgraph.encodings.pickle_reader import Instance, read_pickle

# Each index of the memo has one spelling here.
_PUT = rb"q.|r(?!.\0\0\0)...."
_GET_TO_PUT = bytes.maketrans(b"hj", b"qr")
_INTEGER = rb"(?:K.|M..|J....)"
_TUPLE = rb"(?:%b\x85|%b{2}\x86|%b{3}\x87|\(%b{4,64}t|\))" % ((_INTEGER,) * 4)
_ORDERED_DICT = b"ccollections\nOrderedDict\n"


def _text(character: bytes, most: int) -> bytes:
    sizes = range(1, most + 1)
    return b"|".join(rb"X\x%02x\0\0\0%b{%d}" % (size, character, size) for size in sizes)


def _shared(pattern: bytes) -> bytes:
    """Match a value that is spelled out once, and afterwards taken from the memo."""
    return b"h.|j....|" + pattern


# What follows a tensor's name. Each part pushes a value, which may then be put into the memo.
_PARTS = (
    (b"", _shared(rb"ctorch\._utils\n_rebuild_tensor_v2\n")),
    (b"((", _shared(rb"X\x07\0\0\0storage")),
    (b"", _shared(rb"ctorch\n\w{1,20}Storage\n")),
    (b"", _shared(_text(rb"\d", 7))),
    (b"", _shared(_text(rb"[\w:]", 8))),
    (b"", _INTEGER + b"t"),
    (b"Q", _INTEGER + _TUPLE),
    (b"", _TUPLE),
    (b"\x89", _shared(_ORDERED_DICT)),
    (b"", rb"\)R"),
    (b"", b"t"),
    (b"", b"R"),
)
# The pickler starts a new batch of items after each 1,000.
_ENTRY = re.compile(
    rb"((?:u\()?X(.)\0\0\0(.{1,255}?)(%b)%b)"
    % (_PUT, b"".join(b"%b(%b)(%b)?" % (re.escape(lead), part, _PUT) for lead, part in _PARTS)),
    re.DOTALL,
)
_PLAIN_START, _ORDERED_START = b"\x80\x02}q\0(", b"\x80\x02" + _ORDERED_DICT + b"q\0)Rq\x01("


def index_state_dict(data: bytes) -> Mapping[str, bytes] | None:
    """Return for each name a pickle of that tensor alone, or None if this is no plain state dict."""
    start = next(filter(data.startswith, (_PLAIN_START, _ORDERED_START)), None)
    if not (start and _ENTRY.match(data, len(start))):
        return None
    runs, sizes, spelled, name_puts, *columns = zip(*_ENTRY.findall(data, len(start)), strict=True)
    body = start + b"".join(runs)
    if not data.startswith(body) or b"".join(sizes) != bytes(map(len, spelled)):
        return None
    values, puts = columns[::2], columns[1::2]
    memo = {b"h\0": _ORDERED_DICT} if start == _ORDERED_START else {}
    taken = [b"q\0", *[b"q\x01"] * len(memo), *name_puts, *filter(None, sum(puts, ()))]
    # With each index put once, the order of putting and getting does not matter.
    if len(set(taken)) < len(taken):
        return None
    for column, column_puts in zip(values, puts, strict=True):
        if not _resolve_gets(column, column_puts, memo):
            return None
    try:
        rows = {name.decode(): row for row, name in enumerate(spelled)}
    except UnicodeDecodeError:
        return None
    if len(rows) < len(spelled) or not _adds_no_tensor(data[len(body) :], start):
        return None

    def alone(name: str) -> bytes:
        parts = (column[rows[name]] for column in values)
        pairs = zip(_PARTS, parts, strict=True)
        return b"".join(lead + memo.get(part, part) for (lead, _), part in pairs) + b"."

    return OnDemand(rows, alone)


def _resolve_gets(values: Sequence[bytes], puts: Sequence[bytes], memo: dict[bytes, bytes]) -> bool:
    """Add what one part takes from the memo. Return False unless the same part spelled that out."""
    if wanted := {value for value in set(values) if value[0] in b"hj"} - memo.keys():
        spelled = dict(zip(puts, values, strict=True))
        for get in wanted:
            memo[get] = spelled.get(get[:1].translate(_GET_TO_PUT) + get[1:], get)
    return all(memo[get][0] not in b"hj" for get in wanted)


def _adds_no_tensor(tail: bytes, start: bytes) -> bool:
    """Return whether all that follows the tensors is at most a state dict's versions."""
    if tail == b"u.":
        return True
    if not (start == _ORDERED_START and tail.startswith(b"u}") and tail.endswith(b"b.")):
        return False
    try:
        rest = read_pickle(start + b"NN" + tail)
    except Error:
        return False
    is_same = isinstance(rest.value, Instance) and rest.value.pairs == [None, None]
    return is_same and not rest.persistent and list(rest.names) == ["collections.OrderedDict"]
