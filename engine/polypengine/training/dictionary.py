"""Builds the UniAM dictionary from the frames that a model was trained on."""

import torch
from torch.nn import functional as F

from polypengine.mast.encoder import Encoder
from polypengine.mast.frozen import frozen_states
from polypengine.progress import OnProgress, Progress
from polypengine.training.pairs import Pairs
from polypengine.uniam.dictionary import Dictionary, encoder_hash
from polypengine.uniam.views import joined, viewer

_RANDOM_PATCHES = 128
"""How many patches are drawn at random from each frame."""
_EXTRA_POLYP_PATCHES = 24
"""At most this many more are taken from the frame's polyp."""


@torch.no_grad()
def build_dictionary(
    encoder: Encoder, pairs: Pairs, frames: int, on_progress: OnProgress
) -> Dictionary:
    view, generator = viewer(encoder.eval()), torch.Generator().manual_seed(0)
    side = encoder.backbone.patch_embed.grid_size[0]
    last = frozen_states(encoder, encoder.tapped[-1:])
    views, outputs, polyps, typical = [], [], [], []
    for number in range(frames):
        frame = pairs.plain_view(number)
        picture = torch.tensor(frame.picture)
        polyp = F.adaptive_avg_pool2d(torch.tensor(frame.mask)[None], side).flatten() > 0.5
        order = torch.randperm(len(polyp), generator=generator)
        drawn, rest = order[:_RANDOM_PATCHES], order[_RANDOM_PATCHES:]
        kept = torch.cat([drawn, rest[polyp[rest]][:_EXTRA_POLYP_PATCHES]])
        views.append(view(picture[None])[0].rows(kept))
        tap = encoder.as_tap(last(picture[None])[0])
        outputs.append(tap[0].flatten(1).T.cpu()[kept])
        polyps.append(polyp[kept])
        typical.append(torch.arange(len(kept)) < len(drawn))
        on_progress(Progress("Building the dictionary", number + 1, frames))
    return Dictionary.build(
        joined(views),
        torch.cat(outputs),
        torch.cat(polyps),
        torch.cat(typical),
        encoder_hash(encoder),
    )
