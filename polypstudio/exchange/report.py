"""One self-contained HTML page about a recording."""

import base64
import io
from collections.abc import Callable, Mapping
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment
from PIL import Image

from polypengine.arrays import Mask, Picture
from polypengine.inference.summary import EXACT, FrameSummary
from polypengine.masks.drawing import draw_mask
from polypengine.masks.shapes import bounds
from polypengine.media.field_of_view import find_field_of_view
from polypengine.media.recording import Recording
from polypengine.progress import OnProgress, Progress, ignore_progress
from polypstudio import __version__
from polypstudio.exchange.blanking import Blanker, Blanking, search_recording
from polypstudio.exchange.blanking_summary import (
    BlankedRecording,
    typed_values,
)
from polypstudio.exchange.records import sharing_for
from polypstudio.exchange.sharing import typed_values_warning
from polypstudio.formatting import RESEARCH_NOTICE, clock, counted
from polypstudio.project.names import pseudonym
from polypstudio.project.policy import FramePolicy
from polypstudio.project.procedure_clock import withdrawal_seconds
from polypstudio.project.procedures import procedure_of
from polypstudio.project.progress import waiting_findings
from polypstudio.project.record import LESION, PROCEDURE, Record
from polypstudio.project.rows import ACCEPTED, REJECTED, SAMPLED, Lesion, RecordingRow, State
from polypstudio.project.store import Project

_LARGEST_PICTURE = 720, 720


class _View(NamedTuple):
    """The frame that shows a lesion."""

    frame: int
    lesion: Lesion
    outlined: bool


def report_name(project: Project, row: RecordingRow, deidentify: bool) -> str:
    """The report's heading, and the stem that its file should have."""
    return pseudonym(project, "recording", row.uuid) if deidentify else row.name


def render_report(
    project: Project,
    row: RecordingRow,
    recording: Recording,
    summary: FrameSummary,
    model: str,
    cutoff: float,
    *,
    deidentify: bool = False,
    model_fingerprint: str = "",
    on_progress: OnProgress = ignore_progress,
    on_notice: Callable[[str], None] = lambda line: None,
) -> str:
    """``summary`` is what ``model`` has analysed so far.

    A de-identified report gives ``model_fingerprint`` in place of the model's name, which a user
    may have chosen, and tells ``on_notice`` what it blanked.
    """

    def record(scope: str, values: Record) -> dict[str, str]:
        return {one.label: sharing.text(scope, one.key, values) for one in sharing.fields[scope]}

    sharing = sharing_for(project, deidentify)
    named = sharing.name
    procedure = procedure_of(project, row)
    parts = [one.uuid for one in procedure.recordings]
    place = f"file {parts.index(row.uuid) + 1} of {len(parts)}"
    times, count, policy = recording.times, row.frame_count, FramePolicy.of(project, row)
    model = (model_fingerprint or "not named") if deidentify else model
    withdrawal = withdrawal_seconds(project, row)
    reviewers = sorted(named("reviewer", name) for name in project.reviewers(row.uuid))
    earlier = [used for used in project.models_used(row.uuid) if used not in model]
    about = {
        "Patient code": named("patient", row.patient),
        "Procedure": f"{sharing.procedure_name(procedure)}, {place}" if len(parts) > 1 else "",
        **record(PROCEDURE, procedure.row),
        "Length": f"{clock(times[-1])} ({counted(count, 'frame')})",
        "Withdrawal time": "not marked" if withdrawal is None else clock(withdrawal),
        "Reviewers": ", ".join(reviewers),
        "Model": f"{model}, cut-off {cutoff:g}",
        "Some masks began from": ", ".join(earlier),
        "De-identified": "names are pseudonyms, and notes are left out" if deidentify else "",
        "Made by": f"PolypStudio {__version__}",
    }
    lesions, spans = project.lesions_in(row.uuid), project.spans(row.uuid)
    checked = {
        lesion.uuid: project.checked_frames_by_area(lesion.uuid, row.uuid) for lesion in lesions
    }
    allowed = ~policy.marked("out_of_body") if deidentify else np.ones(count, np.bool_)
    views = _views(lesions, spans, checked, policy, allowed)
    name = report_name(project, row, deidentify)
    blanked = BlankedRecording(row.name, name) if deidentify else None
    figures = _figures(project, row, recording, views, blanked, on_progress)
    sections = []
    for lesion in lesions:
        span = spans.get(lesion.uuid)
        facts = {
            "Seen": f"{clock(times[span[0]], 1)} to {clock(times[span[1]], 1)}" if span else "",
            "Checked masks": f"{len(checked[lesion.uuid]):,}",
            **record(LESION, lesion),
        }
        sections.append({"name": lesion.name, "facts": facts, **figures.get(lesion.uuid, {})})
    if blanked:
        lines = [blanked.summary(), *blanked.warnings()] if views else []
        for line in filter(None, [*lines, typed_values_warning(typed_values(project, [row]))]):
            on_notice(line)
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    page = Environment(autoescape=True, trim_blocks=True).from_string(template)
    review = _review(project, row, recording, policy, summary, cutoff)
    return page.render(
        name=name, notice=RESEARCH_NOTICE, about=about, lesions=sections, review=review
    )


def _review(
    project: Project,
    row: RecordingRow,
    recording: Recording,
    policy: FramePolicy,
    summary: FrameSummary,
    cutoff: float,
) -> dict[str, Any]:
    times, stills = recording.times, bool(row.stills)
    waiting = waiting_findings(policy, summary, times, cutoff, stills=stills)
    looked_at = np.count_nonzero(summary.quality)
    in_full = np.count_nonzero(summary.quality == EXACT)
    states = {state: np.count_nonzero(policy.in_states(state)) for state in State}
    return {
        "Analysed by the model": (
            f"{looked_at:,} of {counted(len(times), 'frame')}, {in_full:,} in full"
        ),
        "Findings accepted": len(project.marks(row.uuid, ACCEPTED)),
        "Findings rejected": len(project.marks(row.uuid, REJECTED)),
        "Findings not reviewed": ", ".join(clock(times[one.first]) for one in waiting) or "none",
        **{f"Frames: {state.label.lower()}": f"{states[state]:,}" for state in State},
        "Frames in stretches seen by samples": f"{np.count_nonzero(policy.marked(SAMPLED)):,}",
        "Frames marked as poor": f"{np.count_nonzero(policy.poor):,}",
    }


def _views(
    lesions: list[Lesion],
    spans: Mapping[str, tuple[int, int, int]],
    checked: Mapping[str, list[int]],
    policy: FramePolicy,
    allowed: Mask,
) -> list[_View]:
    """One ``allowed`` frame for each lesion that has any, in time order."""
    best = {mark.lesion: mark.best for mark in reversed(policy.marks)}
    views = []
    for lesion in lesions:
        if by_area := [index for index in checked[lesion.uuid] if allowed[index]]:
            # A close view, but not the closest, which is often against the lens.
            views.append(_View(by_area[len(by_area) * 3 // 4], lesion, True))
        elif lesion.uuid in spans:
            index = best.get(lesion.uuid, spans[lesion.uuid][0])
            views += [_View(index, lesion, False)] if allowed[index] else []
    return sorted(views, key=lambda view: view.frame)


def _figures(
    project: Project,
    row: RecordingRow,
    recording: Recording,
    views: list[_View],
    blanked: BlankedRecording | None,
    on_progress: OnProgress,
) -> dict[str, dict[str, str]]:
    """Each lesion's picture and caption. With ``blanked``, they are de-identified."""
    blanker = None
    if blanked and views:
        blanker = Blanker(row, recording, search_recording(row, recording, on_progress), len(views))
    figures = {}
    for done, (index, lesion, outlined) in enumerate(views, 1):
        picture = recording.read(index)
        blanking = blanker(index, picture) if blanker else _field_of_view_only(picture, row)
        picture = blanking.apply(picture)
        frame = project.frame(row.uuid, index) if outlined else None
        masks = [project.masks(frame)[lesion.uuid]] if frame else []
        for mask in masks:
            draw_mask(picture, mask, colour=lesion.rgb, fill=0, outline=max(2, len(picture) // 240))
        if blanked:
            blanked.add(index, blanking, masks)
        if blanking.outline.any():
            picture = bounds(blanking.outline).crop(picture)
        image, encoded = Image.fromarray(picture), io.BytesIO()
        image.thumbnail(_LARGEST_PICTURE)
        image.save(encoded, "JPEG", quality=88)
        outline = "checked outline" if outlined else "no checked outline"
        figures[lesion.uuid] = {
            "caption": f"{clock(recording.times[index], 1)}, frame {index:,}; {outline}",
            "picture": base64.b64encode(encoded.getvalue()).decode(),
        }
        on_progress(Progress("Writing the report", done, len(views)))
    return figures


def _field_of_view_only(picture: Picture, row: RecordingRow) -> Blanking:
    field = row.field
    if field is None or picture.shape[1::-1] != (row.width, row.height):
        field = find_field_of_view([picture])
    inside = np.zeros(picture.shape[:2], np.bool_)
    field.crop(inside)[:] = True
    return Blanking(inside, [], row.hidden)
