"""The careful mode: the standard mode, with test-time augmentation wherever a polyp may be."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from polypengine.arrays import Floats, Picture
from polypengine.inference.passes import Output
from polypengine.inference.prediction import CANDIDATE_LOGIT, LOGIT_LIMIT, quantised
from polypengine.inference.segmenter import Analysis, Segmenter
from polypengine.inference.standard import StandardStream
from polypengine.media.field_of_view import Box

# These were chosen on degraded copies of training frames.
_SMALL_SHARE = 0.4
"""A candidate that is narrower than this share of the picture gets a close-up."""
_CLOSE_UP_TIMES = 2.2
"""The close-up is this many times as wide as the candidate."""
_NARROWEST_CLOSE_UP_SHARE = 0.4


class CarefulStream(StandardStream):
    """The standard mode's stream, in which each frame is `augmented` before its neighbours vote."""

    _mode = "careful"

    def _analyse_uncorrected(self, frames: Sequence[int]) -> list[Analysis]:
        analyses, inputs = zip(*self._paired(frames, tokens=True), strict=True)
        return augmented(self._segmenter, analyses, [box.crop(frame) for frame, box in inputs])


def augmented(
    segmenter: Segmenter, analyses: Sequence[Analysis], crops: Sequence[Picture]
) -> list[Analysis]:
    """Average in an upside-down view wherever there is a candidate.

    A small candidate also gets a close-up. That votes on presence only, as its outlines are worse.
    ``crops`` are the frames' fields of view at full size. Only the predictions change.
    """
    logits = [_logits(analysis.output) for analysis in analyses]
    presences = [[_presence(analysis.output)] for analysis in analyses]

    candidates = [place for place, one in enumerate(logits) if one.max() > CANDIDATE_LOGIT]
    turned = [analyses[place].output.square.numpy()[::-1, ::-1].copy() for place in candidates]
    for place, output in zip(candidates, segmenter.alone(turned), strict=True):
        logits[place] = (logits[place] + _logits(output)[::-1, ::-1]) / 2
        presences[place].append(_presence(output))

    boxes = {place: box for place in candidates if (box := _close_up(logits[place]))}
    close_ups = [_cut_out(crops[place], box, len(logits[place])) for place, box in boxes.items()]
    for place, output in zip(boxes, segmenter.alone(close_ups), strict=True):
        presences[place].append(_presence(output))

    results = []
    for analysis, cells, votes in zip(analyses, logits, presences, strict=True):
        # A polyp that one view shows plainly is not voted away by a view that misses it.
        presence = float(np.mean(votes) + max(votes)) / 2
        prediction = replace(analysis.prediction, logits=quantised(cells), presence=presence)
        results.append(replace(analysis, prediction=prediction.inside_outline()))
    return results


def _logits(output: Output) -> Floats:
    return output.logits.clamp(-LOGIT_LIMIT, LOGIT_LIMIT).numpy()


def _presence(output: Output) -> float:
    return float(output.presence.clamp(-LOGIT_LIMIT, LOGIT_LIMIT))


def _close_up(logits: Floats) -> Box | None:
    """The square of cells round the likeliest candidate, if that is small."""
    if logits.max() <= CANDIDATE_LOGIT:
        return None
    found = (logits > min(0, logits.max() + CANDIDATE_LOGIT)).astype(np.uint8)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(found)
    x, y, width, height = stats[int(labels.flat[logits.argmax()]), :4].tolist()
    side = len(logits)
    if max(width, height) > _SMALL_SHARE * side:
        return None
    reach = round(max(_NARROWEST_CLOSE_UP_SHARE * side, _CLOSE_UP_TIMES * max(width, height)))
    left, top = np.clip([x + (width - reach) // 2, y + (height - reach) // 2], 0, side - reach)
    return Box(int(left), int(top), reach, reach)


def _cut_out(crop: Picture, cells: Box, side: int) -> Picture:
    """The part of a picture under a box of cells, in a map of ``side`` by ``side`` cells."""
    scale = np.tile(np.divide(crop.shape[1::-1], side), 2)
    return Box(*np.maximum((scale * cells).round(), (0, 0, 1, 1)).astype(int)).crop(crop)
