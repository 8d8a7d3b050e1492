"""The two forms of a checkpoint's file. Each gives its pickle, and its storages by their keys."""

from collections.abc import Callable, Mapping
from typing import NamedTuple
from zipfile import ZipInfo

from sdgraph.core import limits
from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.core.errors import FormatError, UnsupportedError, naming
from sdgraph.core.on_demand import OnDemand
from sdgraph.encodings.pickle_reader import CutShort, Global, Pickle, read_pickle
from sdgraph.encodings.zip import list_members, locate_member
from sdgraph.frameworks.torch.dtypes import STORAGES, UNTYPED_STORAGE
from sdgraph.frameworks.torch.recognise import LEGACY_START, PICKLE_NAME
from sdgraph.frameworks.torch.storages import ArchivedStorage, Storage
from sdgraph.storage.byte_source import ByteSource, read_and_release

_FIRST_WINDOW = 1 << 16
_LEGACY_PICKLES = 5


class Container(NamedTuple):
    """An opened file. An archive's pickle is still bytes."""

    pickle: Pickle | bytes
    storages: Mapping[str, Storage]
    has_checksums: bool


class Reference(NamedTuple):
    """How a pickle names a storage. `start` is for the legacy form's parts of one."""

    key: str
    element: Element
    size: int
    start: int = 0


def reference_of(key: object) -> Reference:
    """Parse a persistent id."""
    match key:
        case ("storage", Global(name), str() | int() as own, _, int(count), *part) if count >= 0:
            name = name.replace("torch.cuda.", "torch.")
            if name != UNTYPED_STORAGE and name not in STORAGES:
                raise UnsupportedError(f"has a {name!r:.80}, which sdgraph does not read")
            element = STORAGES.get(name, ELEMENTS["uint8"])
            match part:
                case [(_, int(start), _)]:
                    return Reference(_key(own), element, count * element.itemsize, start)
            return Reference(_key(own), element, count * element.itemsize)
    raise FormatError("its pickle refers to something that is no storage")


def _key(key: object) -> str:
    if not isinstance(key, str) and not (isinstance(key, int) and key.bit_length() <= 64):
        raise FormatError("one of its storages has no name")
    return str(key)


def is_storage(key: object) -> bool:
    """Return whether a persistent id is a storage's. The legacy form also has ids of classes."""
    return isinstance(key, tuple) and key[:1] == ("storage",)


def open_container(file: ByteSource) -> Container:
    """Read a file's pickle, and find its storages."""
    if file.read(0, 2) == b"PK":
        return _archive(file)
    if not LEGACY_START.match(file.read(0, 64)):
        raise FormatError("is no PyTorch checkpoint")
    return _legacy(file)


def member_content(file: ByteSource, info: ZipInfo) -> bytes:
    """Return a member that is no storage. A checksum of 0 is one that torch did not compute."""
    with naming(f"member {info.filename!r}"):
        limits.enforce("its size", info.file_size, limits.MAX_TEXT_BYTES)
        limits.enforce_expansion(info.compress_size, info.file_size)
        member = locate_member(file, info)
        return b"".join(member.chunks()) if member.crc else member.start(member.size)


def _archive(file: ByteSource) -> Container:
    listed = list_members(file)
    members = {info.filename: info for info in listed}
    found = next(filter(None, map(PICKLE_NAME.fullmatch, members)), None)
    if found is None or len(members) < len(listed):
        raise FormatError("is a ZIP archive without a data.pkl, or with two members of one name")
    folder = found[1]
    if f"{folder}constants.pkl" in members:
        raise UnsupportedError(
            "is a TorchScript archive, which sdgraph does not read; for its weights, run "
            "torch.save(torch.jit.load(FILE).state_dict(), NEW)"
        )

    def content(name: str) -> bytes:
        return member_content(file, members[name])

    order = content(f"{folder}byteorder") if f"{folder}byteorder" in members else b"little"
    if order not in (b"little", b"big"):
        raise FormatError(f"its byte order is {order[:20]!r}")
    prefix = f"{folder}data/"
    keys = {
        name.removeprefix(prefix): info for name, info in members.items() if name.startswith(prefix)
    }
    storages = OnDemand[Storage](
        keys, lambda key: ArchivedStorage(file, keys[key], order == b"big")
    )
    return Container(content(found[0]), storages, bool(members[found[0]].CRC))


def _legacy(file: ByteSource) -> Container:
    """The pickles are a number, a version, facts of the machine, the object and the storages' keys."""
    pickles = _in_growing_window(file, _legacy_pickles)
    main, keys, position = pickles[3], pickles[4].value, pickles[4].end
    if pickles[1].value != 1001 or not isinstance(keys, list):
        raise FormatError("is a legacy checkpoint of an unknown version")
    references = (reference_of(each.key) for each in main.persistent if is_storage(each.key))
    by_key, storages = {r.key: r for r in reversed(list(references))}, dict[str, Storage]()
    for key in map(_key, keys):
        if key not in by_key:
            raise FormatError(f"it lists the storage {key!r:.80}, of whose type it says nothing")
        _, element, size, _ = by_key[key]
        stated = int.from_bytes(read_and_release(file, position, 8), "little") * element.itemsize
        if stated != size or position + 8 + size > file.size:
            raise FormatError(f"is cut short or damaged, in the storage {key!r:.80}")
        storages[key] = Storage(file, position + 8, size)
        position += 8 + size
    names = {name: None for each in pickles for name in each.names}
    return Container(main._replace(names=names), storages, False)


def _legacy_pickles(data: memoryview) -> list[Pickle]:
    pickles = [read_pickle(data)]
    while len(pickles) < _LEGACY_PICKLES:
        pickles.append(read_pickle(data, pickles[-1].end))
    return pickles


def _in_growing_window(
    file: ByteSource, read: Callable[[memoryview], list[Pickle]]
) -> list[Pickle]:
    """Read from the file's start, without asking for the weights that follow."""
    size = _FIRST_WINDOW
    while True:
        try:
            return read(file.view(0, size))
        except CutShort:
            if size >= file.size:
                raise
            size *= 8
