"""The CPU's back end: ONNX Runtime, with int8 matrix products in the encoder."""

import io
import threading
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Self
from zipfile import ZipFile

import torch
from torch import Tensor, nn

from polypengine.arrays import Picture
from polypengine.files import written_aside
from polypengine.inference.passes import HeadPass, NeckPass, Output, joined_tokens
from polypengine.mast.int8 import Graph, convertible, int8_states, largest_weight
from polypengine.mast.network import Mast
from polypengine.media.images import resize

_VERSION = 2
_GRAPHS = ("encoder", "neck", "head")
_exporting = threading.Lock()


class OnnxBackend:
    """A model converted to three ONNX graphs. It holds no state, so threads may share it.

    A batch runs one frame on each core, which is faster than spreading each frame over all.
    """

    def __init__(self, graphs: Sequence[bytes], side: int) -> None:
        self._encoder, self._neck, self._head = map(Graph, graphs)
        self._side = side

    @classmethod
    def converted(cls, network: Mast, folder: Path | None) -> Self | None:
        """Convert a network and keep the result in ``folder``. None if it is of another kind."""
        if not convertible(network.encoder) or not network.settings.shared_weights:
            return None
        encoder, side = network.encoder, network.settings.input_size
        square = torch.zeros(1, side, side, 3, dtype=torch.uint8)
        with torch.no_grad():
            states = [torch.zeros_like(encoder.backbone.pos_embed) for _ in encoder.tapped]
            maps = NeckPass(network)(*states)
            graphs = [
                int8_states(encoder, encoder.tapped),
                _exported(NeckPass(network), states),
                _exported(HeadPass(network), [square, maps[-1].clone(), *maps]),
            ]
        if folder is not None:
            with suppress(OSError):  # it will be converted again next time
                _save(folder, graphs)
        return cls(graphs, side)

    @classmethod
    def kept(cls, folder: Path, side: int) -> Self | None:
        """An earlier conversion, if one is there and its checksums hold."""
        try:
            with ZipFile(_file(folder)) as archive:
                return cls([archive.read(name) for name in _GRAPHS], side)
        except Exception:  # the errors for a damaged archive or graph have no base class
            return None

    @property
    def batch_size(self) -> int:
        return torch.get_num_threads()

    def run(
        self, crops: Sequence[Picture], others: Sequence[Tensor | int], tokens: bool
    ) -> list[Output]:
        cores = torch.get_num_threads()
        threads = max(1, cores // len(crops))

        def encode(crop: Picture) -> list[Tensor]:
            square = torch.tensor(resize(crop, self._side, self._side)[None])
            return [square, *self._neck(self._encoder([square], threads), threads)]

        def decode(own: list[Tensor], other: Tensor | int) -> Output:
            square, *maps = own
            deep = encoded[other][-1] if isinstance(other, int) else other[None]
            results = (one[0] for one in self._head([square, deep, *maps], threads))
            joined = joined_tokens(maps[:3])[0] if tokens else None
            return Output._make([square[0], maps[-1][0], *results, joined])

        with ThreadPoolExecutor(cores) as pool:
            spread = pool.map if len(crops) > 1 else map
            encoded = list(spread(encode, crops))
            return list(spread(decode, encoded, others))


def _file(folder: Path) -> Path:
    return folder / f"graphs-{_VERSION}-{largest_weight()}.zip"


def _save(folder: Path, graphs: Sequence[bytes]) -> None:
    """A graph with damaged weights still runs, so they go into an archive, which has checksums."""
    folder.mkdir(parents=True, exist_ok=True)
    with written_aside(_file(folder)) as scratch, ZipFile(scratch, "w") as archive:
        for name, graph in zip(_GRAPHS, graphs, strict=True):
            archive.writestr(name, graph)
    for unchecked in folder.glob("*.onnx"):  # version 1
        unchecked.unlink()


def _exported(module: nn.Module, inputs: Sequence[Tensor]) -> bytes:
    # The tracing exporter is four times as quick as its successor, and needs no source files.
    buffer, names = io.BytesIO(), [f"in{place}" for place in range(len(inputs))]
    with _exporting, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), tuple(inputs), buffer, input_names=names, dynamo=False)  # type: ignore[arg-type]
    return buffer.getvalue()
