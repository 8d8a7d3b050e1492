"""SavedModels beside tf2onnx, and a checkpoint of 3 GiB. This needs 7 GiB in the temporary folder."""

import filecmp
from pathlib import Path

from converters import compare_commands, keras_model
from harness import REAL_PYTHON, Table, command_memory, run

LIMIT = 300 << 20
# Of its three variables, the largest is cut into slices that lie in several data files.
_WRITE_CHECKPOINT = """import sys, tensorflow as tf
shapes = {"embedding": (1 << 19, 1024), "first": (1 << 14, 1 << 13), "second": (1 << 27,)}
variables = {name: tf.Variable(tf.random.uniform(shape)) for name, shape in shapes.items()}
policy = tf.train.experimental.MaxShardSizePolicy(900_000_000)
options = tf.train.CheckpointOptions(experimental_sharding_callback=policy)
tf.train.Checkpoint(**variables).write(sys.argv[1], options)"""


def measure(folder: Path, table: Table) -> None:
    table.start("SavedModels and checkpoints")
    for name, label, at_least in (("Small", "a small CNN", 4), ("ResNet50", "ResNet50", 10)):
        source = keras_model("exported", name, folder / name)
        flags = "--saved-model", source
        compare_commands(table, label, "a SavedModel", source, flags, at_least, memory_share=0.2)

    index, stored, back = (folder / name for name in ("huge.index", "huge.fb", "back.index"))
    run(REAL_PYTHON, "-c", _WRITE_CHECKPOINT, index.with_suffix(""))
    peak = command_memory("convert", index, stored)
    table.memory("Peak memory, a checkpoint of 3 GiB to .fb", peak, LIMIT)
    for path in folder.glob("huge.data-*"):
        path.unlink()
    table.memory(
        "Peak memory, back to a checkpoint", command_memory("convert", stored, back), LIMIT
    )
    # The index has the checksum of each slice.
    if not filecmp.cmp(index, back, shallow=False):
        raise AssertionError("the checkpoint did not come back")
