"""The frames that one adaptation works with, and which of them are held out. No torch."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, TypeAlias

import numpy as np

from polypengine.adaptation.recordings import TrainingRecording, digest
from polypengine.adaptation.verdict import FEWEST_EVIDENCE_FRAMES
from polypengine.arrays import Mask, Picture
from polypengine.errors import InputError
from polypengine.files import atomic_write

Basis: TypeAlias = Literal["checked", "approved", "pseudo", "unsure"]
"""Where a mask comes from: drawn or corrected by a person, a prediction approved unedited, a
pseudo-label, or a pseudo-label too doubtful to learn from. Checkpoints store these values."""

POOL = "pool.npz"
"""The pool's file name in a run's checkpoint folder."""
_HELD_OUT_SHARE = 0.2
_FEW_CHECKED_FRAMES = 40
_FEW_CHECKED_SHARE = 0.3
"""Of so few checked frames this larger share is held out, so that the verdict can rest on them."""
_FEWEST_GROUPS = 4
"""With fewer patients or recordings than this, the ends of recordings are held out."""
_MARGIN_SECONDS = 0.2
_STORED_RECORDING_KEY = "source"


@dataclass(eq=False)
class Example:
    """One frame with its mask, to train on or to compare models on."""

    picture: Picture
    """The field of view, at the model's input size."""
    mask: Mask
    basis: Basis
    recording_key: str
    name: str
    """The recording's name."""
    frame: int
    run: int
    """Frames that are close in time share this number."""
    role: Literal["learn", "judge", "margin"] = "learn"
    """Trained on, held out for the comparison, or unused because it is next to a held-out frame."""
    in_lesion: bool = False
    """Whether it is unchecked, but in or next to a lesion that a person has confirmed."""

    @property
    def is_checked(self) -> bool:
        return self.basis in ("checked", "approved")

    @property
    def shows_polyp(self) -> bool:
        return self.basis != "unsure" and bool(self.mask.any())

    @property
    def is_outside_lesions(self) -> bool:
        """Whether neither a person nor the teacher found a lesion in it."""
        return not (self.shows_polyp or self.in_lesion)


@dataclass(frozen=True, eq=False)
class Pool:
    """An adaptation's own copy of its frames, so that it can resume after the project changes."""

    examples: list[Example]
    held_out_by: str

    def save(self, path: Path) -> None:
        facts = [{**vars(one), "picture": None, "mask": None} for one in self.examples]
        for fact in facts:
            fact[_STORED_RECORDING_KEY] = fact.pop("recording_key")
        with atomic_write(path) as scratch, scratch.open("wb") as file:
            np.savez(
                file,
                pictures=np.stack([one.picture for one in self.examples]),
                masks=np.stack([one.mask for one in self.examples]),
                facts=json.dumps([self.held_out_by, facts]),
            )

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with np.load(path) as file:
                held_out_by, facts = json.loads(file["facts"].item())
                for fact in facts:
                    fact["recording_key"] = fact.pop(_STORED_RECORDING_KEY)
                rows = zip(facts, file["pictures"], file["masks"], strict=True)
                examples = [Example(**{**f, "picture": p, "mask": m}) for f, p, m in rows]
                return cls(examples, held_out_by)
        except Exception:  # numpy and zipfile each have several errors for a damaged file
            raise InputError(
                path.parent, "the checkpoint is damaged; delete it to start again"
            ) from None


def hold_out(examples: Sequence[Example], recordings: Sequence[TrainingRecording]) -> str:
    """Set each example's role, and return a description of the split. Nothing is random."""
    by_key = {recording.key: recording for recording in recordings}
    set_aside = [one for one in examples if by_key[one.recording_key].validation]
    if 0 < len(set_aside) < len(examples):
        for one in set_aside:
            one.role = "judge"
        return "the validation split"

    groups: dict[str, list[Example]] = {}
    for one in examples:
        groups.setdefault(by_key[one.recording_key].patient or one.recording_key, []).append(one)
    ways, few = set(), sum(one.is_checked for one in examples) <= _FEW_CHECKED_FRAMES
    shares = {True: _FEW_CHECKED_SHARE if few else _HELD_OUT_SHARE, False: _HELD_OUT_SHARE}
    # Groups with checked frames are split separately, so that both sides get checked frames.
    for checked in (True, False):
        names = [
            n for n, group in groups.items() if any(one.is_checked for one in group) == checked
        ]
        if len(names) >= _FEWEST_GROUPS:
            sizes = {n: sum(one.is_checked == checked for one in groups[n]) for n in names}
            size, taken, polyps = sum(sizes.values()), 0, 0
            for name in sorted(names, key=lambda n: (2 * sizes[n] > size, digest(n))):
                # Whole groups overshoot, so the aim is set a little lower.
                lacks_polyps = checked and polyps < FEWEST_EVIDENCE_FRAMES and 5 * taken < 2 * size
                if lacks_polyps or taken < 5 / 6 * shares[checked] * size:
                    polyps += sum(one.is_checked and one.shows_polyp for one in groups[name])
                    taken += sizes[name]
                    for one in groups[name]:
                        one.role = "judge"
                    ways.add("recordings" if name in by_key else "patients")
        else:
            for key in {one.recording_key for name in names for one in groups[name]}:
                own = [one for one in examples if one.recording_key == key]
                _hold_out_the_end(own, by_key[key], shares)
                ways.add("blocks")
    words = {
        "patients": "whole patients",
        "recordings": "whole recordings",
        "blocks": "the end of each recording",
    }
    return " and ".join(text for way, text in words.items() if way in ways)


def _hold_out_the_end(
    examples: Sequence[Example], recording: TrainingRecording, shares: dict[bool, float]
) -> None:
    strata: dict[object, list[Example]] = {}
    for one in sorted(examples, key=lambda one: one.frame):
        strata.setdefault((one.basis, bool(one.mask.any())), []).append(one)
    for stratum in strata.values():
        size = round(len(stratum) * shares[stratum[0].is_checked])
        if (
            stratum[0].is_checked
            and stratum[0].shows_polyp
            and len(stratum) >= 2 * FEWEST_EVIDENCE_FRAMES
        ):
            size = max(size, FEWEST_EVIDENCE_FRAMES)
        for one in stratum[len(stratum) - size :]:
            one.role = "judge"
    times = recording.media.times
    held_out_times = times[[one.frame for one in examples if one.role == "judge"]]
    for one in examples:
        near = (
            not recording.media.stills
            and (abs(held_out_times - times[one.frame]) < _MARGIN_SECONDS).any()
        )
        if near and one.role == "learn":
            one.role = "margin"
