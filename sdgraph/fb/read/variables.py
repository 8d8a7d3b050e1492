"""Reading a graph's variables: their names, ids, types and tensors."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Generic, TypeVar

import numpy as np

from sdgraph.core.errors import Error, name_error
from sdgraph.core.node_table import BATCH_ROWS
from sdgraph.core.payload import Array
from sdgraph.core.quantization import OpaqueQuantization, Quantization
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import Value, element_in
from sdgraph.encodings.flatbuffers.columns import Columns
from sdgraph.encodings.flatbuffers.tables import Record, Tables, all_present, or_default
from sdgraph.fb.dtypes import ELEMENT_OF_ANNEX, ELEMENT_OF_DTYPE
from sdgraph.fb.name_index import NameIndex
from sdgraph.fb.read.arrays import EmptyTensor
from sdgraph.fb.read.flat_file import GraphTables

T = TypeVar("T")
RowSet = range | Array
# The key of the id (0, 0), which marks an omitted input.
OMITTED = 0


def id_keys(pairs: Tables) -> Array:
    """Return each IntPair as one int64, its key, with `first` in the high half."""
    if isinstance(pairs, Columns):
        first, second = pairs.scalar_array("first"), pairs.scalar_array("second")
    else:
        first, second = np.array(pairs.scalars("first")), np.array(pairs.scalars("second"))
    keys: Array = first.astype(np.int64) << 32 | second.astype(np.int64) & 0xFFFFFFFF
    return keys


def id_text(key: int) -> str:
    """Return the key of an id as text, for a message."""
    return f"({key >> 32}, {key & 0xFFFFFFFF})"


def pair_tuples(pairs: Tables) -> list[tuple[int, int]]:
    return list(zip(pairs.scalars("first"), pairs.scalars("second"), strict=True))


class Variables:
    """The variables of one graph of a file. A row is an index into FlatGraph.variables."""

    def __init__(self, graph: GraphTables) -> None:
        self.graph = graph
        self.vector = graph.root.vector("variables")
        self._index = (
            NameIndex(graph.annex.array("variable_index"), self.vector) if graph.annex else None
        )

    def _batches(self) -> Iterator[range]:
        """Yield the rows a few at a time, so that the temporary arrays stay in the cache."""
        rows = range(self.vector.count)
        return (rows[start : start + BATCH_ROWS] for start in rows[::BATCH_ROWS])

    def names_at(self, rows: RowSet) -> list[str]:
        return or_default(self.vector.take(rows).strings("name"), "")

    @cached_property
    def names(self) -> list[str]:
        names, size = list[str](), 0
        for batch in self._batches():
            names += (more := self.names_at(batch))
            self.vector.region.check_size(size := size + len("".join(more)), "FlatVariable.name")
        if not self.graph.annex and len(set(names)) < len(names):
            repeated = Counter(names).most_common(1)[0][0]
            raise self.vector.region.damaged(f"more than one variable is named {repeated!r}")
        return names

    @cached_property
    def ids(self) -> Array:
        """The key of each variable's id."""
        keys = np.empty(self.vector.count, np.int64)
        for batch in self._batches():
            positions, rows = self.vector.columns(batch).follow("id")
            if rows is not None:
                raise self.vector.region.damaged("a variable has no id")
            keys[batch.start : batch.stop] = id_keys(
                Columns(self.vector.region, "IntPair", positions)
            )
        return keys

    def names_from(self, strings: Array, first: int) -> list[str] | None:
        """Return the strings at these positions, if they are the names of the rows from `first` on.

        Our writer stores the outputs of consecutive nodes so, and this saves decoding them twice.
        """
        stop = first + len(strings)
        if "names" not in vars(self) or not 0 <= first < stop <= self.vector.count:
            return None
        own, rows = self.vector.columns(range(first, stop)).follow("name")
        return self.names[first:stop] if rows is None and np.array_equal(own, strings) else None

    @cached_property
    def _rows_by_id(self) -> dict[int, int]:
        # Only our own files have omitted inputs.
        omitted = {OMITTED: self.vector.count} if self.graph.annex else {}
        return omitted | dict(zip(self.ids.tolist(), range(self.vector.count), strict=True))

    @cached_property
    def _name_array(self) -> Array:
        array = np.empty(self.vector.count + 1, object)
        array[:-1], array[-1] = self.names, ""
        return array

    def rows_with_ids(self, keys: Array) -> Array:
        """Return the row of each id: -1 if no variable has it, or the count for an omitted input."""
        # In our own numbering, an id says which row has it.
        rows: Array = np.clip(
            (keys >> 32) - 1 + (keys & 0xFFFFFFFF), 0, max(0, self.vector.count - 1)
        )
        missed = self.ids[rows] != keys if self.vector.count else np.ones(len(keys), bool)
        if missed.any():
            rows[missed] = [self._rows_by_id.get(key, -1) for key in keys[missed].tolist()]
        return rows

    def names_with_ids(self, pairs: Tables) -> Sequence[str]:
        """Return the names of the variables that some IntPair tables refer to."""
        if not isinstance(pairs, Columns) and "_name_array" not in vars(self):
            found = [self._name_at_expected_row(*pair) for pair in pair_tuples(pairs)]
            if all_present(found):
                return found
        keys = id_keys(pairs)
        rows = self.rows_with_ids(keys)
        if (rows < 0).any():
            raise self.vector.region.damaged(
                f"no variable has id {id_text(keys.item(rows.argmin()))}"
            )
        return self.names_of_rows(rows)

    def names_of_rows(self, rows: Array) -> list[str]:
        names: list[str] = self._name_array[rows].tolist()
        return names

    def _name_at_expected_row(self, first: int, second: int) -> str | None:
        """Return the name for an id if it is in the row where our writer puts it, or else None."""
        if self.graph.annex and (first, second) == (0, 0):
            return ""
        if not 0 <= first - 1 + second < self.vector.count:
            return None
        variable = self.vector.row(first - 1 + second)
        if variable.child("id", pair_tuples)[0] != (first, second):
            return None
        return variable.strings("name")[0] or ""

    def row_named(self, name: str) -> int | None:
        """Return the row that has this name, -1 if none has, or None if the index cannot say."""
        rows = self._index.rows_named(name) if self._index else None
        return None if rows is None else max(rows, default=-1)

    def _annexes(self, rows: RowSet) -> Tables | None:
        annexes = self.graph.annexes("variables", self.vector)
        return annexes.take(rows) if annexes else None

    def tensors_at(self, rows: RowSet) -> list[Tensor | Error | None]:
        """Return each row's tensor, the error that it gives, or None if it has no tensor."""
        file, variables = self.graph.file, self.vector.take(rows)
        tensors = variables.child("ndarray", file.arrays.tensors_or_errors)
        if None in tensors and (annexes := self._annexes(rows)):
            items = file.items()
            for row, position in enumerate(annexes.targets("tensor")):
                try:
                    tensors[row] = items.tensor(position) if position else tensors[row]
                except Error as error:
                    tensors[row] = error.with_traceback(None)
        if EmptyTensor in map(type, tensors):
            # The dtype of SameDiff's rank-0 empty array can be wrong. Its variable's is right.
            for row, (tensor, code) in enumerate(
                zip(tensors, variables.scalars("dtype"), strict=True)
            ):
                if (
                    isinstance(tensor, EmptyTensor)
                    and tensor.is_rank0_empty
                    and code in ELEMENT_OF_DTYPE
                ):
                    tensors[row] = EmptyTensor(
                        ELEMENT_OF_DTYPE[code], tensor.shape_info, tensor.dtype_code
                    )
        return tensors

    def declared_at(self, rows: RowSet) -> list[Value | Error | None]:
        """Return each row's declared type, the error that it gives, or None if it has none."""
        variables, annexes = self.vector.take(rows), self._annexes(rows)
        count = variables.count
        flags = annexes.scalars("declared") if annexes else [not self.graph.annex] * count
        types = zip(
            variables.scalars("dtype"),
            variables.numbers("shape"),
            annexes.scalars("element") if annexes else [0] * count,
            annexes.string_lists("symbols") if annexes else [None] * count,
            annexes.child("quantization", Tables.records) if annexes else [None] * count,
            strict=True,
        )
        return [
            _value(*fields) if flag else None for flag, fields in zip(flags, types, strict=True)
        ]

    def residues(self) -> dict[str, bytes]:
        """Return the residue of each variable that has one, by name."""
        annexes = self._annexes(range(self.vector.count))
        blobs = annexes.blobs("residue") if annexes else []
        return {self.names[row]: blob for row, blob in enumerate(blobs) if blob}


def _value(
    code: int,
    dims: tuple[int, ...] | None,
    element: int,
    symbols: tuple[str, ...] | None,
    scales: Record | None,
) -> Value | Error:
    try:
        value = _shared_value(code, dims, element, symbols)
        if scales is None:
            return value
        if scales["opaque"] is not None:
            return Value(element_in(value), value.shape, OpaqueQuantization(scales["opaque"]))
        axis = None if scales["axis"] == -1 else scales["axis"]
        affine = Quantization(scales["scale"] or (), scales["zero_point"], axis)
        return Value(element_in(value), value.shape, affine)
    except Error as error:
        return error.with_traceback(None)


@lru_cache(256)
def _shared_value(
    code: int, dims: tuple[int, ...] | None, element: int, symbols: tuple[str, ...] | None
) -> Value:
    names = dict(enumerate(symbols or ()))
    shape = dims and [dim if dim >= 0 else names.get(axis) or None for axis, dim in enumerate(dims)]
    return Value(ELEMENT_OF_ANNEX.get(element) or ELEMENT_OF_DTYPE.get(code), shape)


class VariableMap(Mapping[str, T], Generic[T]):
    """A graph's tensors or declared types, by name.

    Looking one up uses the name index, while iterating decodes them all. A bad item raises only
    when it is looked up.
    """

    def __init__(
        self,
        variables: Variables,
        noun: str,
        order_field: str,
        decode: Callable[[RowSet], list[T | Error | None]],
    ) -> None:
        self._variables = variables
        self._noun = noun
        annex = variables.graph.annex
        self._order = annex.array(order_field) if annex else None
        self._decode = decode
        self._found: dict[str, T | Error] = {}
        self._is_complete = False

    def _all(self) -> dict[str, T | Error]:
        if not self._is_complete:
            variables, order = self._variables, self._order
            rows = range(variables.vector.count) if order is None else order
            if len(rows) > variables.vector.count:
                raise variables.vector.region.damaged(f"the annex lists too many {self._noun}s")
            names = variables.names if order is None else variables.names_at(rows)
            decoded = zip(names, self._decode(rows), strict=True)
            found = {name: item for name, item in decoded if item is not None}
            if order is not None and len(found) < len(order):
                raise variables.vector.region.damaged(
                    f"the annex lists a {self._noun} that is not there"
                )
            # Keep the items that callers already have: a writable graph's may have been changed.
            self._found = found | self._found
            self._is_complete = True
        return self._found

    def _find(self, name: object) -> T | Error | None:
        if not isinstance(name, str):
            # As in a dict, a key that cannot be hashed is a TypeError.
            hash(name)
            return None
        if self._is_complete or name in self._found:
            return self._found.get(name)
        row = self._variables.row_named(name)
        if row is None:
            return self._all().get(name)
        item = self._decode(range(row, row + 1))[0] if row >= 0 else None
        if item is not None:
            self._found[name] = item
        return item

    def __getitem__(self, name: str) -> T:
        item = self._find(name)
        if item is None:
            raise KeyError(name)
        if isinstance(item, Error):
            path = self._variables.vector.region.path
            error = type(item)(str(item).removeprefix(f"{path}: "))
            raise name_error(name_error(error, f"{self._noun} {name!r}"), path)
        return item

    def __contains__(self, name: object) -> bool:
        return self._find(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all() if self._order is None else self._order)
