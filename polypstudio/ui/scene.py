"""Decides what is drawn on the frame in view, and draws it."""

from dataclasses import dataclass, replace

import numpy as np

from polypengine.arrays import Floats, Mask, Picture
from polypengine.inference.prediction import Heatmaps
from polypengine.masks.drawing import (
    UNFAMILIAR_COLOUR,
    Colour,
    Placement,
    draw_heatmap,
    draw_mask,
    draw_picture,
)
from polypengine.masks.shapes import Point
from polypengine.media.field_of_view import Box
from polypengine.review.poor_frames import POOR_KINDS
from polypstudio.formatting import counted
from polypstudio.project.rows import REJECTED, SIGHTED
from polypstudio.ui.preferences import OverlayStyle
from polypstudio.ui.review import Review
from polypstudio.ui.theme import BACKDROP, MUTED, STATE_COLOURS, WARNING


@dataclass(frozen=True)
class Layer:
    mask: Mask
    colour: Colour
    selected: bool = False


@dataclass(frozen=True)
class Scene:
    picture: Picture
    layers: tuple[Layer, ...] = ()
    field: Box | None = None
    heat: Floats | None = None
    patch: Box | None = None
    """The patch under the cursor, when the heatmap is its own."""
    inset: "Scene | None" = None
    caption: str = ""
    caption_colour: str = MUTED

    def render(
        self, width: int, height: int, placement: Placement, look: OverlayStyle, ratio: float = 1
    ) -> Picture:
        """A surface of device pixels; ``ratio`` is how many make one of the window's."""
        surface = np.full((height, width, 3), bytes.fromhex(BACKDROP[1:])[0], np.uint8)
        draw_picture(surface, self.picture, placement)
        if self.heat is not None and self.field is not None:
            draw_heatmap(surface, self.heat, self.field, placement, look.heatmap_opacity)
        for layer in self.layers:
            line = (
                round((3 if layer.selected else 2) * ratio) if look.outline or look.fill == 0 else 0
            )
            draw_mask(
                surface, layer.mask, placement, colour=layer.colour, fill=look.fill, outline=line
            )
        return surface


def build_scene(review: Review) -> Scene | None:
    """The frame with its masks and its caption. All of it comes from one `Shown`."""
    space, shown, draft = review.workspace, review.playback.shown, review.draft
    if shown is None or space.project is None or space.row is None:
        return None
    if shown.error:
        return Scene(shown.picture, caption=shown.error, caption_colour=WARNING)
    look, stored = space.preferences.look, space.project.frame(space.row.uuid, shown.index)
    mark = (
        space.overview.mark_at(shown.index, REJECTED, SIGHTED, *POOR_KINDS)
        if space.overview
        else None
    )
    rejected = space.overview is not None and space.overview.mark_at(shown.index, REJECTED)
    prediction = None if space.blind or rejected else shown.prediction

    if stored is not None:
        caption, colour = stored.state.label, STATE_COLOURS[stored.state]
    elif space.blind:
        caption, colour = "Unreviewed · blind mode", MUTED
    elif rejected:
        caption, colour = "Unreviewed", MUTED
    elif prediction is None:
        caption, colour = "Not analysed yet", WARNING
    else:
        caption, colour = (
            "Unreviewed · model's " + ("first look" if prediction.coarse else "result"),
            MUTED,
        )

    if mark is not None:
        named = {REJECTED: "finding rejected", SIGHTED: "lesion marked"}
        caption += f" · {named.get(mark.kind, mark.kind.replace('_', ' '))}"

    layers: list[Layer] = []
    if not look.visible:
        caption += " · overlay hidden"
    elif draft is not None and draft.index == shown.index:
        colours = {
            one.uuid: one.rgb
            for one in (*space.project.lesions(space.row.uuid), *draft.new_lesions)
        }
        layers = [
            Layer(mask, colours[key], key == review.selected) for key, mask in draft.masks.items()
        ]
    elif stored is not None:
        for key, mask in space.project.masks(stored).items():
            if lesion := space.project.lesion(key):
                layers.append(Layer(mask, lesion.rgb, key == review.selected))
    elif prediction is not None:
        red, green, blue = bytes.fromhex(look.mask_colour[1:])
        layers = [Layer(prediction.mask(look.cutoff), (red, green, blue))]
    unfamiliar = review.playback.unfamiliar if look.visible and not space.blind else None
    strange = unfamiliar.frames.get(shown.index) if unfamiliar else None
    if strange is not None and (mask := strange.mask(shown.picture.shape)).any():
        layers.insert(0, Layer(mask, UNFAMILIAR_COLOUR))
        caption += " · violet: unfamiliar to the model"
    return Scene(shown.picture, tuple(layers), caption=caption, caption_colour=colour)


def with_attention(scene: Scene, review: Review, cursor: Point | None) -> Scene:
    """Add the heatmap and the reference inset, which change as the cursor moves."""
    playback, look = review.playback, review.workspace.preferences.look
    shown = playback.shown
    if shown is None or review.workspace.blind or not look.visible:
        return scene
    maps: Heatmaps | None = None
    patch = None
    field = shown.prediction.field if shown.prediction else shown.request.analysed.field
    if look.heatmap and shown.prediction is not None and field is not None:
        maps = shown.prediction.heatmaps()
        if look.follow_cursor and cursor is not None and playback.attention is not None:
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
    settings = playback.model.header.settings
    inset = None
    if look.inset and shown.reference is not None:
        back = min(shown.index, settings.interval)
        picture = shown.reference
        if shown.prediction is not None and shown.prediction.coarse:
            back, picture = 0, shown.picture
        caption = (
            f"Reference: {counted(back, 'frame')} earlier" if back else "Reference: this frame"
        )
        inset = Scene(picture, (), field, maps.on_reference if maps else None, caption=caption)
    heat = maps.of_kind(look.heatmap_kind, settings.mutual_weight) if maps else None
    return replace(scene, field=field, heat=heat, patch=patch, inset=inset)
