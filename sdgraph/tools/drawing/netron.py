"""A picture in the JSON that Netron takes from Python programs. It holds no weights."""

import json

from sdgraph.core.names import UniqueNames
from sdgraph.tools.drawing.picture import Edge, Picture


def _type(edge: Edge) -> dict[str, object]:
    dims = ["?" if dim is None else dim for dim in edge.type.shape or ()]
    return {"dataType": edge.type.dtype_name or "?", "shape": {"dimensions": dims}}


def netron_json(picture: Picture) -> bytes:
    """Return the picture as the JSON that Netron loads."""
    values: list[dict[str, object]] = []
    places: dict[int, int] = {}
    # Netron joins edges by their names.
    names = UniqueNames()

    def argument(label: str, edge: Edge) -> dict[str, object]:
        if edge.number not in places:
            places[edge.number] = len(values)
            value: dict[str, object] = {"name": names.claim(edge.name)}
            if edge.is_weight:
                value["initializer"] = {"type": _type(edge)}
            elif edge.type.shape is not None:
                value["type"] = _type(edge)
            values.append(value)
        return {"name": label, "value": [places[edge.number]]}

    nodes = [
        {
            "name": box.name,
            "type": {"name": box.op or "?", "category": box.family},
            "inputs": [argument(label, edge) for label, edge in box.inputs],
            "outputs": [argument("output", edge) for edge in box.outputs],
            "attributes": [{"name": name, "value": text} for name, text in box.attrs.items()],
        }
        for box in picture.boxes
    ]
    inputs, outputs = (
        [argument(e.name, e) for e in ends] for ends in (picture.inputs, picture.outputs)
    )
    graph = {"nodes": nodes, "inputs": inputs, "outputs": outputs, "values": values}
    model = {
        "signature": "netron:sdgraph",
        "format": picture.dialect.name or "weights",
        "graphs": [graph],
    }
    return json.dumps(model).encode()
