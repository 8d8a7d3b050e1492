"""The formats. A format's code is imported only when a file needs it."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from sdgraph.core.content import Content
from sdgraph.core.dialect import Dialect
from sdgraph.fb import reader as _reader  # noqa: F401  (so that the first open pays no import)
from sdgraph.storage.source import Source

if TYPE_CHECKING:
    from sdgraph.storage.output import Output


_module = cache(import_module)


class Format(NamedTuple):
    name: str
    # Holds `recognise.py`, `reader.py` and `writer.py`.
    package: str
    endings: tuple[str, ...]
    # The dialects that it holds; None for any, and none for weights alone.
    dialects: tuple[str, ...] | None
    takes_params: bool = False
    # Whether it holds tensors that no node reads, with their shapes.
    takes_bare_weights: bool = False
    # Formats of one container can be mistaken for each other, so --from may overrule.
    container: str = ""

    def recognises(self, source: Source) -> bool:
        return bool(_module(f"{self.package}.recognise").recognises(source.file))

    def read(self, source: Source) -> Content:
        content: Content = _module(f"{self.package}.reader").read(source)
        return content

    def write(self, content: Content, output: "Output") -> None:
        _module(f"{self.package}.writer").write(content, output)


_NNVM: dict[str, Any] = {"takes_params": True, "takes_bare_weights": True, "container": "nnvm"}
# In the order in which they are tried on a file: those with the surest signs first.
FORMATS = {
    entry.name: entry
    for entry in (
        Format("fb", "sdgraph.fb", (".fb",), None),
        Format(
            "safetensors", "sdgraph.frameworks.safetensors", (".safetensors", ".index.json"), ()
        ),
        Format("npz", "sdgraph.frameworks.npz", (".npz",), ()),
        Format("onnx", "sdgraph.frameworks.onnx", (".onnx",), ("onnx",), takes_bare_weights=True),
        Format(
            "tensorflow",
            "sdgraph.frameworks.tensorflow",
            (".pb", ".pbtxt"),
            ("tensorflow",),
            takes_bare_weights=True,
        ),
        Format(
            "mxnet",
            "sdgraph.frameworks.mxnet",
            ("-symbol.json", ".json", ".params"),
            ("mxnet",),
            **_NNVM,
        ),
        Format("nnvm", "sdgraph.frameworks.nnvm", (".json", ".params"), ("nnvm", "tvm"), **_NNVM),
        Format(
            "smaug",
            "sdgraph.frameworks.smaug",
            ("_topo.pbtxt", "_topo.txt", "_topo.pb", ".pbtxt"),
            ("smaug",),
            takes_params=True,
        ),
    )
}

DIALECTS = {
    entry.name: entry
    for entry in (
        Dialect(
            "samediff",
            "samediff",
            "error",
            loop_ops=("next_iteration",),
            self_reading_ops=("merge",),
        ),
        Dialect("smaug", "smaug", "error", data_ops=("Data",)),
        Dialect("onnx", "onnx", constant_ops=("Constant",), is_ordered=True),
        Dialect(
            "tensorflow",
            "tensorflow",
            "error",
            loop_ops=("NextIteration", "RefNextIteration"),
            constant_ops=("Const", "HostConst"),
            input_ops=("Placeholder", "PlaceholderV2"),
        ),
        *(
            Dialect(name, package, constant_ops=("null",), input_ops=("null",))
            for name, package in (("nnvm", "nnvm"), ("mxnet", "mxnet"), ("tvm", "nnvm"))
        ),
    )
}


def module_of(dialect: str | None, name: str) -> Any:
    """One of a dialect's modules; None for a dialect that is not ours."""
    package = dialect_named(dialect).package
    return package and _module(f"sdgraph.frameworks.{package}.{name}")


def dialect_named(name: str | None) -> Dialect:
    """A dialect that is not ours gets no special rules."""
    return DIALECTS.get(name or "") or Dialect(name or "")
