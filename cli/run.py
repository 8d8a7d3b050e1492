"""sdgraph run"""

import click
import numpy as np

import sdgraph

from .describe import attribute_json, shape_text
from .options import PATH, json_option, reading_options, signature_option, single_option
from .terminal import print_json, print_table


@click.command()
@click.argument("file", type=PATH)
@single_option("--feed", type=PATH, metavar="IN.npz", help="The inputs, by name.")
@single_option("--save", type=PATH, metavar="OUT.npz", help="Where to write the outputs.")
@reading_options
@signature_option
@json_option
def run(
    file: str,
    feed: str | None,
    save: str | None,
    from_format: str | None,
    params: str | None,
    signature: str | None,
    as_json: bool,
) -> None:
    """Run a model, through its translation to ONNX.

    It runs on onnxruntime if that is installed, and else, slowly, on onnx.reference.
    """
    feeds = dict(sdgraph.open(feed).tensors) if feed else {}
    with sdgraph.open(file, format=from_format, params=params, signature=signature) as graph:
        results = sdgraph.run(graph, feeds)
    if save:
        sdgraph.save(results, save)
    if as_json:
        print_json(attribute_json(results))
        return
    print_table(
        (_row(name, result) for name, result in results.items()),
        header=["output", "dtype", "shape", "values"],
    )


def _row(name: str, result: object) -> list[str]:
    if not isinstance(result, np.ndarray):
        return [name, type(result).__name__, "", ""]
    first = "[" + ", ".join(map(str, result.flat[:8]))
    return [
        name,
        str(sdgraph.Value(result.dtype).dtype_name),
        shape_text(result.shape),
        first + (", ...]" if result.size > 8 else "]"),
    ]
