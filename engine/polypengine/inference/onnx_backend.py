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
from polypengine.files import atomic_write
from polypengine.inference.passes import (
    HeadPass,
    NeckPass,
    Output,
    can_screen,
    joined_tokens,
    screen_side,
)
from polypengine.mast.encoder import enlarged_state
from polypengine.mast.int8 import Graph, int8_states, largest_weight
from polypengine.mast.network import Mast
from polypengine.media.images import resize

_VERSION = 3
_GRAPHS = ("encoder", "neck", "head", "screen")
_exporting = threading.Lock()


class OnnxBackend:
    """A model converted to ONNX graphs. It holds no state, so threads may share it.

    A batch runs one frame on each core, which is faster than spreading each frame over all.
    """

    def __init__(self, graphs: Sequence[bytes], side: int) -> None:
        self._encoder, self._neck, self._head, self._screen = map(Graph, graphs)
        self._side = side

    @classmethod
    def converted(cls, network: Mast, folder: Path | None) -> Self | None:
        """Convert a network and keep the result in ``folder``. None if it is of another kind."""
        if not can_screen(network):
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
                int8_states(encoder, encoder.tapped, screen_side(side, encoder.stride // 2)),
            ]
        if folder is not None:
            with suppress(OSError):  # it will be converted again next time
                _save(folder, graphs)
        return cls(graphs, side)

    @classmethod
    def from_saved(cls, folder: Path, side: int) -> Self | None:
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
        self,
        crops: Sequence[Picture],
        others: Sequence[Tensor | int],
        tokens: bool,
        screen: bool = False,
    ) -> list[Output]:
        cores = torch.get_num_threads()
        threads = max(1, cores // len(crops))

        def encode(crop: Picture) -> list[Tensor]:
            picture = resize(crop, self._side, self._side)
            square = torch.tensor(picture[None])
            if screen:
                side = self._screen.shapes[0][1]
                small = self._screen([torch.tensor(resize(picture, side, side)[None])], threads)
                grid = round((self._neck.shapes[0][1] - 1) ** 0.5)
                states = [enlarged_state(state, grid) for state in small]
            else:
                states = self._encoder([square], threads)
            return [square, *self._neck(states, threads)]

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
    with atomic_write(_file(folder)) as scratch, ZipFile(scratch, "w") as archive:
        for name, graph in zip(_GRAPHS, graphs, strict=True):
            archive.writestr(name, graph)
    for earlier in [*folder.glob("*.onnx"), *folder.glob(f"graphs-[!{_VERSION}]-*.zip")]:
        earlier.unlink()


def _exported(module: nn.Module, inputs: Sequence[Tensor]) -> bytes:
    # The tracing exporter is four times as quick as its successor, and needs no source files.
    buffer, names = io.BytesIO(), [f"in{place}" for place in range(len(inputs))]
    with _exporting, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), tuple(inputs), buffer, input_names=names, dynamo=False)  # type: ignore[arg-type]
    return buffer.getvalue()
