"""One self-contained HTML page about a recording."""

import base64
import io
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment
from PIL import Image

from polypengine.inference.summary import EXACT, FrameSummary
from polypengine.masks.drawing import draw_mask
from polypengine.media.recording import Recording
from polypengine.review.findings import group_findings
from polypstudio import __version__
from polypstudio.exchange.items import blanked
from polypstudio.formatting import RESEARCH_NOTICE, clock
from polypstudio.project.policy import FramePolicy
from polypstudio.project.progress import withdrawal_seconds
from polypstudio.project.record import LABELS
from polypstudio.project.rows import ACCEPTED, REJECTED, Lesion, RecordingRow, State
from polypstudio.project.store import Project


def render_report(
    project: Project,
    row: RecordingRow,
    recording: Recording,
    summary: FrameSummary,
    model: str,
    cutoff: float,
) -> str:
    """``summary`` is what ``model`` has analysed so far."""
    times, count = recording.times, row.frame_count
    policy = FramePolicy.of(project, row)
    states = {state: np.count_nonzero(policy.in_states(state)) for state in State}
    reviewers = project.reviewers(row.uuid)
    earlier = [used for used in project.models_used(row.uuid) if used not in model]
    withdrawal, stills = withdrawal_seconds(policy.marks, times), bool(row.stills)
    settled = policy.settled(times, stills=stills)
    waiting = group_findings(summary, times, cutoff, settled, stills=stills)
    about = {
        "Patient code": row.patient,
        "Length": f"{clock(times[-1])} ({count:,} frames)",
        "Withdrawal time": "not marked" if withdrawal is None else clock(withdrawal),
        "Reviewers": ", ".join(sorted(reviewers)),
        "Model": f"{model}, cut-off {cutoff:g}",
        "Some masks began from": ", ".join(earlier),
        "Made by": f"PolypStudio {__version__}",
    }
    looked_at, in_full = (
        np.count_nonzero(summary.quality),
        np.count_nonzero(summary.quality == EXACT),
    )
    review = {
        "Analysed by the model": f"{looked_at:,} of {count:,} frames, {in_full:,} in full",
        "Findings accepted": len(project.marks(row.uuid, ACCEPTED)),
        "Findings rejected": len(project.marks(row.uuid, REJECTED)),
        "Findings not reviewed": ", ".join(clock(times[one.first]) for one in waiting) or "none",
        **{f"Frames: {state.label.lower()}": f"{states[state]:,}" for state in State},
        "Frames marked as poor": f"{np.count_nonzero(policy.poor):,}",
    }
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    lesions = [_lesion(project, row, recording, lesion) for lesion in project.lesions(row.uuid)]
    page = Environment(autoescape=True, trim_blocks=True).from_string(template)
    return page.render(
        name=row.name, notice=RESEARCH_NOTICE, about=about, lesions=lesions, review=review
    )


def _lesion(
    project: Project, row: RecordingRow, recording: Recording, lesion: Lesion
) -> dict[str, Any]:
    checked = project.checked_frames_by_area(lesion.uuid)
    span = project.spans(row.uuid).get(lesion.uuid)
    facts = {
        "Seen": f"{clock(recording.times[span[0]], 1)} to {clock(recording.times[span[1]], 1)}"
        if span
        else "",
        "Checked masks": f"{len(checked):,}",
        **{label: lesion.text(field) for field, label in LABELS.items()},
    }
    if span is None:
        return {"name": lesion.name, "facts": facts}
    marks = [mark for mark in project.marks(row.uuid) if mark.lesion == lesion.uuid]
    # A close view, but not the closest, which is often against the lens.
    index = checked[len(checked) * 3 // 4] if checked else marks[0].best if marks else span[0]
    picture = blanked(recording.read(index), row)
    if checked and (frame := project.frame(row.uuid, index)):
        draw_mask(
            picture,
            project.masks(frame)[lesion.uuid],
            colour=lesion.rgb,
            fill=0,
            outline=max(2, len(picture) // 240),
        )
    image, encoded = (
        Image.fromarray(row.field.crop(picture) if row.field else picture),
        io.BytesIO(),
    )
    image.thumbnail((720, 720))
    image.save(encoded, "JPEG", quality=88)
    outline = "checked outline" if checked else "no checked outline"
    caption = f"{clock(recording.times[index], 1)}, frame {index:,}; {outline}"
    return {
        "name": lesion.name,
        "facts": facts,
        "caption": caption,
        "picture": base64.b64encode(encoded.getvalue()).decode(),
    }
