"""PyTorch's checkpoints and exported programs, which are read and written without torch."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from sdgraph.core.errors import Error, UnsupportedError
from sdgraph.frameworks.dialect import Dialect, ToOnnx
from sdgraph.frameworks.format import Format
from sdgraph.frameworks.framework import Framework

if TYPE_CHECKING:
    from collections.abc import Collection, Mapping, Sequence

    from sdgraph.core.content import Content
    from sdgraph.core.node import NodeRecord
    from sdgraph.frameworks.dialect import Checker
    from sdgraph.ops.definition import OpDef
    from sdgraph.storage.location import Location
    from sdgraph.storage.output import Output
    from sdgraph.storage.sample import Sample
    from sdgraph.storage.source import Source

# What a trainer leaves beside the weights.
_TRAINER_STATE = r"(training_args|optimizer|scheduler|scaler|rng_state(_\d+)?)\.\w+"


class Checkpoint(Format):
    """What `torch.save` writes, as a ZIP archive or in the legacy form; or an index and its shards."""

    name = "torch"
    endings = (".pt", ".pth", ".bin", ".ckpt", ".bin.index.json")
    sharded_ending = ".bin"
    examples = (
        ("X.pt", "PyTorch checkpoint (also .pth, .bin, .ckpt; X.bin.index.json for shards)"),
    )

    def recognises(self, sample: Sample) -> bool:
        from sdgraph.frameworks.torch.recognise import recognises

        return recognises(sample)

    def near_miss(self, sample: Sample) -> Error | None:
        if re.match(rb"\x80[\x02-\x05]", sample.head):
            return UnsupportedError(
                "is a plain pickle, and no PyTorch checkpoint; torch.save writes one"
            )
        if sample.head[257:262] == b"ustar":
            return UnsupportedError(
                "is a tar archive; unpack it, or if torch 0.1 wrote it, save it again"
            )
        return None

    def models_at(self, location: Location) -> Sequence[Location]:
        from sdgraph.encodings.shard_index import unsharded

        files = unsharded(location.children(), (".pt", ".pth", ".bin", ".ckpt"))
        return [
            f for f in files if not re.fullmatch(_TRAINER_STATE, f.name) and self._is_checkpoint(f)
        ]

    def _is_checkpoint(self, file: Location) -> bool:
        """Other programs use these endings too. A file that cannot be read may be one."""
        from sdgraph.storage.sample import Sample
        from sdgraph.storage.source import POINTERS

        try:
            sample = Sample(file.open())
        except Error:
            return not file.is_folder()
        return self.recognises(sample) or sample.head.startswith(tuple(POINTERS))

    def read(self, source: Source) -> Content:
        from sdgraph.frameworks.torch.reader import read

        return read(source)

    def write(self, content: Content, output: Output) -> None:
        from sdgraph.frameworks.torch.writer import write

        write(content, output)

    def weights(self, content: Content, target: str) -> Content:
        from sdgraph.frameworks.torch.structure import plain_values
        from sdgraph.storage.omissions import warn_left_out

        if target != self.name:
            warn_left_out(target, "a checkpoint's other values", list(plain_values(content)))
        return content

    def other_values(self, content: Content) -> dict[str, str]:
        from sdgraph.frameworks.torch.structure import plain_values

        return plain_values(content)

    def residue_for_names(self, content: Content, names: Mapping[str, str | None]) -> object:
        from sdgraph.frameworks.torch.restructuring import restructured

        return restructured(content, names)


class Program(Format):
    """What `torch.export.save` writes."""

    name = "pt2"
    endings = (".pt2",)
    examples = (("X.pt2", "PyTorch program, from torch.export"),)
    dialects = ("aten",)

    def recognises(self, sample: Sample) -> bool:
        from sdgraph.frameworks.torch.recognise import is_program

        return is_program(sample)

    def read(self, source: Source) -> Content:
        from sdgraph.frameworks.torch.pt2.reader import read

        return read(source)

    def write(self, content: Content, output: Output) -> None:
        from sdgraph.frameworks.torch.pt2.writer import write

        write(content, output)


class Aten(Dialect):
    """ATen's operators. Those of another namespace, such as "higher_order", have it as their domain."""

    name = "aten"
    is_ordered = True
    own_metadata = ("torch_version",)

    def operators(self) -> Mapping[str, OpDef]:
        from sdgraph.frameworks.torch.aten.definitions import definitions

        return definitions()

    def checker(self, main: Content, custom: Mapping[str, OpDef]) -> Checker:
        from sdgraph.frameworks.torch.checker import Checker

        return Checker(main, custom)

    def attrs_with_defaults(
        self, node: NodeRecord, opsets: Mapping[str, int]
    ) -> Mapping[str, object]:
        from sdgraph.frameworks.torch.aten.definitions import attrs_with_defaults

        return attrs_with_defaults(node)

    def needed_nodes(
        self, content: Content, outputs: Collection[str], cut: Collection[str]
    ) -> list[NodeRecord]:
        from sdgraph.frameworks.torch.aten.functional import needed_nodes

        return needed_nodes(content, outputs, cut)

    def why_names_are_fixed(self, content: Content) -> str:
        return "a program's signature and its modules refer to the names"

    def to_onnx(self) -> ToOnnx:
        from sdgraph.frameworks.torch.to_onnx import frontend, rules

        return ToOnnx(rules, frontend)


FRAMEWORK = Framework([Checkpoint(), Program()], [Aten()])
