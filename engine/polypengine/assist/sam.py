"""SAM 2.1 tiny: prompted masks and its tracker, on the same grid as the rest of `assist`."""

import logging
import threading
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import Any, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from safetensors import SafetensorError
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor
from torch.nn import functional as F

from polypengine.arrays import Floats, Picture
from polypengine.assist.grid import GRID, Prompt
from polypengine.assist.sam_files import check_sam
from polypengine.devices import release_gpu_memory
from polypengine.errors import InputError, describe
from polypengine.media.images import resize
from polypengine.models.model_file import load_tensors

Embedding: TypeAlias = list[Tensor]
"""Three feature levels, each (h * w, 1, C). They are on the CPU, so they outlast a GPU failure."""
_Result = TypeVar("_Result")

_log = logging.getLogger(__name__)

SIDE = 512
"""Half of what SAM was trained at: a quarter of the work, and a sixteenth in the tracker."""
_REMEMBERED = 16
"""How many frames back the tracker looks."""


class Sam:
    """The Segment Anything model, which turns clicks and boxes into masks. Threads may share it.

    If the GPU fails, it reports that once and goes on with the CPU, and so do its trackers.
    """

    def __init__(
        self,
        folder: Path,
        device: torch.device,
        side: int = SIDE,
        on_notice: Callable[[str], None] = _log.warning,
    ) -> None:
        check_sam(folder)
        self.side, self.device = side, device
        self._folder, self._on_notice = folder, on_notice
        self._lock = threading.Lock()
        self._network: _Network | None = None
        self._run(lambda network: None)

    def embed(self, picture: Picture) -> Embedding:
        return self._run(lambda network: network.embed(picture))

    def masks(
        self,
        embedding: Embedding,
        prompts: Sequence[Prompt],
        before: Floats | None = None,
        *,
        several: bool = False,
    ) -> tuple[Floats, Floats]:
        """Logits (k, G, G) and SAM's own guess of each one's IoU (k,); k is 3 with ``several``."""
        return self._run(lambda network: network.masks(embedding, prompts, before, several))

    def tracker(self, embedding: Embedding, mask: Floats) -> "SamTracker":
        return SamTracker(self, embedding, mask)

    def _run(self, work: Callable[["_Network"], _Result]) -> _Result:
        while True:
            with self._lock:
                try:
                    if self._network is None:
                        self._network = _Network(self._folder, self.device, self.side)
                    return work(self._network)
                except RuntimeError as error:
                    if self.device.type == "cpu":
                        raise
                    notice = f"The GPU failed, so SAM goes on with the CPU. ({describe(error)})"
                self.device, self._network = torch.device("cpu"), None
                release_gpu_memory()
            self._on_notice(notice)


class SamTracker:
    """Follows one mask (G, G) through the frames that it is given, in bounded memory."""

    def __init__(self, sam: Sam, embedding: Embedding, mask: Floats) -> None:
        self._sam, self._last_seen = sam, (embedding, mask)

    def step(self, embedding: Embedding) -> Floats:
        """The next frame's logits (G, G)."""

        def track(network: _Network) -> Floats:
            # After a GPU failure the network is new, and tracking starts again from the last mask.
            if self not in network.tracks:
                network.tracks[self] = _Track(network, self._last_seen[1])
                network.tracks[self].step(network, self._last_seen[0])
            return network.tracks[self].step(network, embedding)

        logits = self._sam._run(track)
        if logits.max() > 0:
            self._last_seen = embedding, (logits > 0).astype(np.float32)
        return logits


class _Network:
    """All that SAM keeps on one device."""

    def __init__(self, folder: Path, device: torch.device, side: int) -> None:
        from transformers import Sam2VideoConfig, Sam2VideoModel
        from transformers.utils import logging

        logging.disable_progress_bar()
        logging.set_verbosity_error()
        self.side, self.device = side, device
        self.tracks: WeakKeyDictionary[SamTracker, _Track] = WeakKeyDictionary()
        try:
            config: Any = Sam2VideoConfig.from_pretrained(folder, local_files_only=True)
            config.image_size = config.prompt_encoder_config.image_size = side
            config.memory_attention_rope_feat_sizes = [side // 16] * 2
            config.vision_config.backbone_feature_sizes = [[side // n] * 2 for n in (4, 8, 16)]
            weights = load_tensors(folder / "model.safetensors")
            # By default, transformers would fetch GPU kernels from its hub.
            model: Any = Sam2VideoModel.from_pretrained(
                None, config=config, state_dict=weights, local_files_only=True, use_kernels=False
            )
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            raise InputError(folder, f"SAM cannot be loaded ({describe(error)})") from None
        self.model = model.to(device).eval()
        self.positions: list[Tensor] = []
        with torch.inference_mode():
            self._grid_positions = self.model.get_image_wide_positional_embeddings()

    @torch.inference_mode()
    def embed(self, picture: Picture) -> Embedding:
        pixels = (
            resize(picture, self.side, self.side) / 255 - IMAGENET_DEFAULT_MEAN
        ) / IMAGENET_DEFAULT_STD
        batch = torch.tensor(pixels, dtype=torch.float32, device=self.device).permute(2, 0, 1)[None]
        features = self.model.get_image_features(batch, return_dict=True)
        self.positions = features.fpn_position_encoding
        return [level.cpu() for level in features.fpn_hidden_states]

    @torch.inference_mode()
    def masks(
        self,
        embedding: Embedding,
        prompts: Sequence[Prompt],
        before: Floats | None,
        several: bool,
    ) -> tuple[Floats, Floats]:
        model, embedding = self.model, [level.to(self.device) for level in embedding]
        levels = [*embedding[:-1], embedding[-1] + model.no_memory_embedding]
        maps = [
            level.permute(1, 2, 0).unflatten(2, size)
            for level, size in zip(levels, model.backbone_feature_sizes, strict=True)
        ]
        ordered = sorted(prompts, key=lambda prompt: prompt.kind < 2)  # a box's corners go first
        points = (
            torch.tensor([[p.x, p.y] for p in ordered], dtype=torch.float32) * (self.side / GRID)
            - 0.5
        )
        mask = None
        if before is not None:
            mask = F.interpolate(
                torch.tensor(before, device=self.device)[None, None], self.side // 4, mode="area"
            )
        sparse, dense = model.prompt_encoder(
            input_points=points[None, None].to(self.device),
            input_labels=torch.tensor([[[int(p.kind) for p in ordered]]], device=self.device),
            input_boxes=None,
            input_masks=mask,
        )
        logits, quality, *_ = model.mask_decoder(
            image_embeddings=maps[-1],
            image_positional_embeddings=self._grid_positions,
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=dense,
            multimask_output=several,
            high_resolution_features=maps[:-1],
        )
        return _on_grid(logits[0]), quality[0, 0].cpu().numpy()


class _Track:
    """The tracker's memory of one object."""

    def __init__(self, network: _Network, mask: Floats) -> None:
        from transformers import Sam2VideoInferenceSession

        self._numbers = count()
        places = dict.fromkeys(("inference_device", "inference_state_device"), network.device)
        self._session: Any = Sam2VideoInferenceSession(dtype=torch.float32, **places)  # type: ignore[arg-type]
        given = F.interpolate(torch.tensor(mask)[None, None], network.side, mode="bilinear") > 0.5
        self._session.add_mask_inputs(self._session.obj_id_to_idx(1), 0, given)
        self._session.obj_with_new_inputs = [1]

    @torch.inference_mode()
    def step(self, network: _Network, embedding: Embedding) -> Floats:
        if not network.positions:  # the same for every picture, but only `embed` makes them
            network.embed(np.zeros((network.side, network.side, 3), np.uint8))
        number, session = next(self._numbers), self._session
        features = {"vision_feats": embedding, "vision_pos_embeds": network.positions}
        session.cache.cache_vision_features(number, features)
        # Passing a frame selects streaming; its pixels are unused, as its features are cached.
        result = network.model(session, frame_idx=number, frame=torch.zeros(3, 1, 1))
        for kept in (
            session.output_dict_per_obj[0]["non_cond_frame_outputs"],
            session.frames_tracked_per_obj[0],
            session.processed_frames,
        ):
            kept.pop(number - _REMEMBERED, None)
        return np.asarray(_on_grid(result.pred_masks)[0])


def _on_grid(logits: Tensor) -> Floats:
    """(1, k, h, w) to (k, G, G)."""
    return np.asarray(
        F.interpolate(logits.float(), GRID, mode="bilinear")[0].cpu().numpy(), np.float32
    )
