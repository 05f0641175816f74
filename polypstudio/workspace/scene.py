"""Decides what is drawn on the frame in view, and draws it."""

from dataclasses import dataclass, replace

import numpy as np

from polypengine.arrays import Floats, Mask, Picture
from polypengine.inference.prediction import Heatmaps
from polypengine.masks.drawing import (
    UNFAMILIAR_COLOUR,
    Colour,
    Placement,
    draw_heat_dots,
    draw_heatmap,
    draw_mask,
    draw_picture,
    tone_curve,
)
from polypengine.masks.shapes import Point
from polypengine.media.field_of_view import Box
from polypengine.review.poor_frames import POOR_KINDS
from polypstudio.formatting import counted
from polypstudio.jobs.player import Shown
from polypstudio.project.record import rgb_of
from polypstudio.project.rows import SIGHTED, State
from polypstudio.settings import OverlayStyle
from polypstudio.workspace.opened import OpenRecording
from polypstudio.workspace.workspace import Workspace

BACKDROP_LEVEL = 11
"""The grey of the surface round the picture."""
_FADED = 0.25
"""The share of its opacity that the heatmap keeps while a tool is in hand."""


@dataclass(frozen=True)
class Layer:
    """One mask, as it is drawn."""

    mask: Mask
    colour: Colour
    selected: bool = False
    name: str = ""


@dataclass(frozen=True)
class Scene:
    """A picture with everything that is drawn over it."""

    picture: Picture
    layers: tuple[Layer, ...] = ()
    field: Box | None = None
    heat: Floats | None = None
    patch: Box | None = None
    """The patch under the cursor, when the heatmap is its own."""
    heat_strength: float = 1.0
    inset: "Scene | None" = None
    caption: str = ""
    state: State = State.UNREVIEWED
    warning: bool = False
    """Whether the caption tells of a problem."""

    def render(
        self, width: int, height: int, placement: Placement, style: OverlayStyle, ratio: float = 1
    ) -> Picture:
        """A surface of device pixels; ``ratio`` is how many make one of the window's."""
        surface = np.full((height, width, 3), BACKDROP_LEVEL, np.uint8)
        draw_picture(surface, self.picture, placement, tone_curve(style.brightness, style.contrast))
        if self.heat is not None and self.field is not None:
            draw, opacity = draw_heatmap, style.heatmap_opacity
            if not style.heatmap_wash:  # dots cover so little that they must be more opaque
                draw, opacity = draw_heat_dots, 1 - (1 - opacity) ** 4
            draw(surface, self.heat, self.field, placement, opacity * self.heat_strength)
        for layer in self.layers:
            line = (
                round((3 if layer.selected else 2) * ratio)
                if style.outline or style.fill == 0
                else 0
            )
            draw_mask(
                surface,
                layer.mask,
                placement,
                colour=layer.colour,
                fill=style.fill,
                outline=line,
                dark_edge=True,
            )
        return surface


def build_scene(space: Workspace) -> Scene | None:
    """The frame with its masks and its caption. All of it comes from one `Shown`."""
    shown, current = space.playback.shown, space.current
    if shown is None or current is None:
        return None
    if shown.error:
        return Scene(shown.picture, caption=shown.error, warning=True)
    policy, index = current.policy, shown.index
    state = policy.state(index)
    missing = bool(policy.shows_prediction[index]) and shown.prediction is None
    notes = ["Not analysed yet" if missing else state.label]
    if policy.shows_prediction[index] and shown.prediction is not None:
        notes.append("model's first look" if shown.prediction.coarse else "model's result")
    notes += ["blind mode"] * policy.reader.blind + ["finding rejected"] * bool(
        policy.rejected[index]
    )
    for mark in policy.marks_at(index, SIGHTED, *POOR_KINDS)[:1]:
        notes.append("lesion marked" if mark.kind == SIGHTED else mark.kind.replace("_", " "))

    readings = space.study.adjudication.outlines(index)
    if readings is not None and space.settings.overlay.visible:
        both = (Layer(mask, rgb_of(colour)) for mask, colour in readings)
        return Scene(shown.picture, (*both,), caption="Adjudicating")

    layers: list[Layer] = []
    if space.settings.overlay.visible:
        layers = _mask_layers(space, current, shown)
        unfamiliar = space.unfamiliar and space.unfamiliar.frames.get(index)
        if unfamiliar and (mask := unfamiliar.mask(shown.picture.shape)).any():
            layers.insert(0, Layer(mask, UNFAMILIAR_COLOUR))
            notes.append("violet: unfamiliar to the model")
    else:
        notes.append("overlay hidden")
    return Scene(shown.picture, (*layers,), caption=" · ".join(notes), state=state, warning=missing)


def editable_masks(space: Workspace) -> list[Mask]:
    """The masks in the frame on screen that a tool would act on."""
    shown, current = space.playback.shown, space.current
    if shown is None or shown.error or current is None:
        return []
    if space.study.adjudication.outlines(shown.index) is not None:
        return []
    layers = _mask_layers(space, current, shown)
    any_will_do = space.selection.lesion is None or current.policy.shows_prediction[shown.index]
    return [one.mask for one in layers if (one.selected or any_will_do) and one.mask.any()]


def _mask_layers(space: Workspace, current: OpenRecording, shown: Shown) -> list[Layer]:
    draft, style, lesions = space.review.draft, space.settings.overlay, current.overview.lesions
    masks: dict[str, Mask] = {}
    if draft is not None and draft.index == shown.index:
        masks, lesions = draft.masks, lesions | {one.uuid: one for one in draft.new_lesions}
    elif current.policy.state(shown.index) != State.UNREVIEWED:
        stored = current.project.frame(current.row.uuid, shown.index)
        masks = current.project.masks(stored) if stored else {}
    elif current.policy.shows_prediction[shown.index] and shown.prediction is not None:
        return [Layer(shown.prediction.mask(style.cutoff), rgb_of(style.mask_colour))]
    # A read-only view can meet a lesion that the other copy of the program has just made.
    found = {key: lesions.get(key) or current.project.lesion(key) for key in masks}
    selected = space.selection.lesion
    return [
        Layer(masks[key], one.rgb, key == selected, one.name) for key, one in found.items() if one
    ]


def with_attention(
    scene: Scene, space: Workspace, cursor: Point | None, *, editing: bool = False
) -> Scene:
    """Add the heatmap and the reference inset, which change as the cursor moves."""
    playback, style = space.playback, space.settings.overlay
    shown = space.reader.filter(playback.shown)
    if shown is None or not style.visible or space.study.adjudication.in_view:
        return scene
    maps: Heatmaps | None = None
    patch = None
    field = shown.prediction.field if shown.prediction else shown.request.analysed.field
    if style.heatmap and shown.prediction is not None and field is not None:
        maps = shown.prediction.heatmaps()
        if style.follow_cursor and cursor is not None and playback.attention is not None:
            across, down = (cursor[0] - field.x) / field.width, (cursor[1] - field.y) / field.height
            if 0 <= across < 1 and 0 <= down < 1:
                maps, side = playback.attention.at(across, down), len(playback.attention.within)
                x, y = int(across * side) * field.width, int(down * side) * field.height
                patch = Box(
                    field.x + x // side,
                    field.y + y // side,
                    field.width // side,
                    field.height // side,
                )
    settings = space.model.header.settings
    inset = None
    if style.inset and shown.reference is not None:
        back = min(shown.index, settings.interval)
        picture = shown.reference
        if shown.prediction is not None and shown.prediction.coarse:
            back, picture = 0, shown.picture
        caption = (
            f"Reference: {counted(back, 'frame')} earlier" if back else "Reference: this frame"
        )
        inset = Scene(picture, (), field, maps.on_reference if maps else None, caption=caption)
    heat = maps.of_kind(style.heatmap_kind, settings.mutual_weight) if maps else None
    strength = _FADED if editing else 1.0
    return replace(scene, field=field, heat=heat, heat_strength=strength, patch=patch, inset=inset)
