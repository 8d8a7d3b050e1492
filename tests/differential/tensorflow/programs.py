"""Drawn programs, for the ops that mean nothing alone: control flow, calls, lists and sources.

Each gets the rule's name and the Feeder, adds nodes to the current graph, and gives the outputs.
"""

from contextlib import contextmanager
from functools import partial

import numpy as np
import tensorflow as tf

from differential.tensorflow.calls import DTYPES

raw, v1 = tf.raw_ops, tf.compat.v1
PROGRAMS = {}
_VERSION_1 = "Switch Merge Enter Exit NextIteration LoopCond"


def program(names):
    def register(function):
        PROGRAMS.update(dict.fromkeys(names.split(), function))
        return function

    return register


@contextmanager
def _control_flow(version):
    (v1.disable_control_flow_v2 if version == 1 else v1.enable_control_flow_v2)()
    try:
        yield
    finally:
        v1.enable_control_flow_v2()


class _Flow:
    """Builds nested statements. Each takes a pair of int32 tensors, and gives another."""

    def __init__(self, feeder, is_stateful, has_functions):
        self._feeder, self._draw, self._is_stateful = feeder, feeder.draw, is_stateful
        self._kinds = [self.cond, self.loop, *[self.case, self.call] * has_functions]
        self._count = feeder.setting(np.array(self._draw.int(0, 3), np.int32))

    def statement(self, depth, x, y):
        if depth and self._draw.chance(0.4):
            return self._draw.choice(self._kinds)(depth - 1, x, y)
        if self._is_stateful:
            with tf.control_dependencies([raw.Assert(condition=tf.size(x) >= 0, data=[x])]):
                x = tf.identity(x)
        steps = [
            lambda: (x * 3 + 1, y),
            lambda: (x, y + tf.reduce_sum(x)),
            lambda: (x - y, tf.constant(7)),
            lambda: (x, y),
            lambda: (tf.concat([x, [y]], 0), self._count),
            lambda: (x[1:], y - 1),
        ]
        return self._draw.choice(steps)()

    def _predicate(self, x, y):
        choices = [
            lambda: tf.reduce_sum(x) > y,
            lambda: y % 2 < 1,
            lambda: self._count > 1,
            lambda: tf.constant(self._draw.chance()),
        ]
        return self._draw.choice(choices)()

    def cond(self, depth, x, y):
        branch = partial(self.statement, depth, x, y)
        return tf.cond(self._predicate(x, y), branch, branch)

    def case(self, depth, x, y):
        branches = [partial(self.statement, depth, x, y)] * self._draw.int(1, 4)
        return tf.switch_case(y % 6 - 1, branches)

    def loop(self, depth, x, y):
        return tf.while_loop(
            lambda index, *_: index < self._count,
            lambda index, x, y: (index + 1, *self.statement(depth, x, y)),
            (0, x, y),
            (tf.TensorShape([]), tf.TensorShape([None]), tf.TensorShape(None)),
            maximum_iterations=self._draw.choice([None, 2]),
        )[1:]

    def call(self, depth, x, y):
        return tf.function(lambda x, y: self.statement(depth, x, y), autograph=False)(x, y)


@program(f"{_VERSION_1} If StatelessIf Case StatelessCase While StatelessWhile")
@program("PartitionedCall StatefulPartitionedCall Assert")
def _flow(rule, feeder):
    draw, version = feeder.draw, 1 if rule in _VERSION_1.split() else 2
    is_stateful = rule in ("If", "Case", "While", "StatefulPartitionedCall", "Assert")
    with _control_flow(version):
        flow = _Flow(feeder, is_stateful or (version == 1 and draw.chance(0.2)), version == 2)
        starts = {"If": flow.cond, "Case": flow.case, "Call": flow.call}
        starts |= dict.fromkeys(("Switch", "Merge", "Assert"), draw.choice([flow.cond, flow.loop]))
        start = next((s for ending, s in starts.items() if rule.endswith(ending)), flow.loop)
        x = tf.reshape(feeder.data(draw.array((draw.size(),), "int32")), [-1])
        return list(start(2, x, feeder.setting(draw.array((), "int32"))))


@program("NoOp")
def _wait(rule, feeder):
    x = feeder.data(feeder.draw.array(feeder.draw.shape(), "float32"))
    with tf.control_dependencies([tf.group(-x)]):
        return [tf.identity(x)]


@program("Const HostConst Placeholder PlaceholderV2")
def _source(rule, feeder):
    array = feeder.draw.array(feeder.draw.shape(), feeder.draw.choice(DTYPES))
    attrs = {"dtype": v1.AttrValue(type=tf.as_dtype(array.dtype).as_datatype_enum)}
    if rule.endswith("Const"):
        attrs["value"] = v1.AttrValue(tensor=tf.make_tensor_proto(array))
    else:
        attrs["shape"] = v1.AttrValue(shape=tf.TensorShape(array.shape).as_proto())
        feeder.feeds["x:0"] = array
    kind = rule.removesuffix("V2")
    op = v1.get_default_graph().create_op(kind, [], [array.dtype], name="x", attrs=attrs)
    return [tf.identity(op.outputs[0])]


class _Items:
    """The dtype and shape of a list's items, and draws of them."""

    def __init__(self, feeder):
        self._feeder, self._draw = feeder, feeder.draw
        self.dtype = self._draw.choice(DTYPES + ["float32"] * 8)
        self.shape = self._draw.shape(0, 2)
        self.declared = self._draw.declared(self.shape, open_rank=True)

    def data(self, *outer):
        return self._feeder.data(self._draw.array(outer + self.shape, self.dtype))

    def number(self, value):
        return self._feeder.setting(np.array(value, np.int32))

    def element_shape(self):
        """As a list op's input: -1 is an open dim, or an open rank."""
        dims = self._draw.choice([self.declared, self.shape, None])
        return self.number(-1 if dims is None else [-1 if size is None else size for size in dims])


@program("TensorArrayV3 TensorArrayWriteV3 TensorArrayReadV3 TensorArrayScatterV3")
@program("TensorArrayGatherV3 TensorArraySizeV3 TensorArrayCloseV3")
def _array(rule, feeder):
    draw, items = feeder.draw, _Items(feeder)
    size, grows = draw.size(most=4), draw.chance(0.3)
    handle, flow = raw.TensorArrayV3(
        size=items.number(draw.int(0, size) if grows else size),
        dtype=items.dtype,
        element_shape=items.declared,
        dynamic_size=grows,
        clear_after_read=False,
        identical_element_shapes=draw.chance(0.8),
    )
    # Each place may be written once. Some never are.
    places = draw.permutation(size) if draw.chance() else list(range(size))
    places = places[: draw.int(0, size)] if draw.chance() else places
    if rule == "TensorArrayScatterV3" or (rule != "TensorArrayWriteV3" and draw.chance()):
        count = draw.int(0, len(places))
        at, values, places = items.number(places[:count]), items.data(count), places[count:]
        flow = raw.TensorArrayScatterV3(handle=handle, indices=at, value=values, flow_in=flow)
    for place in places:
        at = items.number(place)
        flow = raw.TensorArrayWriteV3(handle=handle, index=at, value=items.data(), flow_in=flow)
    common = {"handle": handle, "flow_in": flow, "dtype": items.dtype}
    outputs = [raw.TensorArraySizeV3(handle=handle, flow_in=flow)]
    if size and rule != "TensorArrayGatherV3":
        outputs.append(raw.TensorArrayReadV3(index=items.number(draw.int(0, size - 1)), **common))
    if rule != "TensorArrayReadV3":
        at = items.number(draw.ints(draw.size(most=20) * bool(size), 0, max(0, size - 1)))
        shape = draw.choice([None, items.declared, items.shape])
        # A gather tells the array its shape, which a read would see or not, by the order of the two.
        with tf.control_dependencies(outputs):
            outputs.append(raw.TensorArrayGatherV3(indices=at, element_shape=shape, **common))
    with tf.control_dependencies(outputs):
        closed = [raw.TensorArrayCloseV3(handle=handle)] * (rule == "TensorArrayCloseV3")
    with tf.control_dependencies(closed):
        return [tf.identity(output) for output in outputs]


@program("TensorArraySplitV3 TensorArrayConcatV3")
def _ragged_array(rule, feeder):
    draw, items = feeder.draw, _Items(feeder)
    lengths = draw.shape(0, 3)
    handle, flow = raw.TensorArrayV3(size=items.number(len(lengths)), dtype=items.dtype)
    if rule == "TensorArraySplitV3" or draw.chance():
        sizes, x = feeder.setting(np.array(lengths, np.int64)), items.data(sum(lengths))
        flow = raw.TensorArraySplitV3(handle=handle, value=x, lengths=sizes, flow_in=flow)
    else:
        for place, length in enumerate(lengths):
            x = items.data(length)
            flow = raw.TensorArrayWriteV3(handle=handle, index=place, value=x, flow_in=flow)
    common = {"handle": handle, "flow_in": flow, "dtype": items.dtype}
    shape = draw.choice([None, items.shape])
    return list(raw.TensorArrayConcatV3(element_shape_except0=shape, **common))


@program("EmptyTensorList TensorListReserve TensorListFromTensor TensorListPushBack")
@program("TensorListSetItem TensorListScatterIntoExistingList TensorListLength")
@program("TensorListGetItem TensorListGather TensorListStack TensorListConcatV2")
def _list(rule, feeder):
    draw, items = feeder.draw, _Items(feeder)

    def one_of(*ops):
        return rule if rule in ops else draw.choice(ops)

    start = one_of("EmptyTensorList", "TensorListReserve", "TensorListFromTensor")
    size, typed = draw.size(most=4) * (start != "EmptyTensorList"), {"element_dtype": items.dtype}
    if start == "TensorListFromTensor":
        handle = raw.TensorListFromTensor(
            tensor=items.data(size), element_shape=items.element_shape()
        )
    elif start == "TensorListReserve":
        shape, count = items.element_shape(), items.number(size)
        handle = raw.TensorListReserve(element_shape=shape, num_elements=count, **typed)
    else:
        handle = raw.EmptyTensorList(
            element_shape=items.element_shape(), max_num_elements=-1, **typed
        )
    for _ in range(draw.int(0, 3)):
        write = one_of(
            "TensorListPushBack", "TensorListSetItem", "TensorListScatterIntoExistingList"
        )
        if write == "TensorListPushBack":
            handle, places = (
                raw.TensorListPushBack(input_handle=handle, tensor=items.data()),
                [size],
            )
        elif write == "TensorListSetItem":
            places = [draw.int(0, size + 1)]
            handle = raw.TensorListSetItem(
                input_handle=handle,
                index=items.number(places[0]),
                item=items.data(),
                resize_if_index_out_of_bounds=places[0] >= size or draw.chance(),
            )
        else:
            # A gap that this op leaves past the end holds whatever was in memory.
            longer = size + draw.int(0, 2)
            places = draw.choice([draw.permutation, range])(longer)
            places = [place for place in places if place >= size or draw.chance(0.7)]
            x, at = items.data(len(places)), items.number(list(places))
            handle = raw.TensorListScatterIntoExistingList(
                input_handle=handle, tensor=x, indices=at
            )
        size = max(size, max(places, default=-1) + 1)
    common = {"input_handle": handle, "element_shape": items.element_shape(), **typed}
    read = one_of("TensorListGetItem", "TensorListGather", "TensorListStack")
    if rule == "TensorListConcatV2":
        return list(raw.TensorListConcatV2(leading_dims=np.int64([]), **common))
    if read == "TensorListStack":
        found = raw.TensorListStack(num_elements=draw.choice([-1, size]), **common)
    elif read == "TensorListGather":
        at = items.number(draw.ints(draw.size(most=20) * bool(size), 0, max(0, size - 1)))
        found = raw.TensorListGather(indices=at, **common)
    else:
        found = raw.TensorListGetItem(index=items.number(draw.int(0, max(0, size - 1))), **common)
    return [found, raw.TensorListLength(input_handle=handle)]


def mapped(feeder, version):
    """A loop that fills a list, as map_fn and recurrent layers do. It may stop early."""
    draw, items = feeder.draw, _Items(feeder)
    x = items.data(draw.size(most=4))
    with _control_flow(version):
        if draw.chance():
            return [tf.map_fn(lambda row: tf.stack([row, row]), x)]
        count = tf.minimum(tf.shape(x)[0], items.number(draw.int(0, 4)))
        _, rows = tf.while_loop(
            lambda index, _: index < count,
            lambda index, rows: (index + 1, rows.write(index, x[index])),
            (0, tf.TensorArray(items.dtype, tf.shape(x)[0], element_shape=items.declared)),
        )
        return [rows.stack()]


def outputs_of(rule, feeder):
    is_in_loops = rule in ("TensorArrayGatherV3", "TensorArrayWriteV3")
    if (is_in_loops or rule in ("TensorListStack", "TensorListSetItem")) and feeder.draw.chance():
        return mapped(feeder, 1 if is_in_loops else 2)
    return PROGRAMS[rule](rule, feeder)
