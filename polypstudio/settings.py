"""What the user prefers, checked as it is read, and kept between runs in `settings.ini`."""

import re
import shutil
from pathlib import Path
from typing import Annotated, Any

from psygnal import Signal
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from polypengine.errors import describe
from polypengine.inference.modes import Mode
from polypengine.inference.prediction import HeatmapKind
from polypengine.masks.drawing import MASK_COLOUR
from polypstudio import ini
from polypstudio.paths import data_folder

_RECENT_COUNT = 10
_NOT_KEPT = ("visible", "cutoff", "brightness", "contrast")
"""A hidden overlay, an odd cut-off or a changed picture would mislead on the next day."""


class _Checked(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class OverlayStyle(_Checked):
    """How the picture is shown, and how masks and heatmaps are drawn over it."""

    visible: bool = True
    outline: bool = True
    fill: float = Field(default=0, ge=0, le=1)
    cutoff: float = Field(default=0.5, gt=0, lt=1)
    heatmap: bool = True
    heatmap_kind: HeatmapKind = "mixture"
    heatmap_wash: bool = False
    """Whether it covers the tissue with colour, in place of dots."""
    heatmap_opacity: float = Field(default=0.4, ge=0, le=1)
    inset: bool = False
    follow_cursor: bool = False
    unfamiliar: bool = False
    mask_colour: str = Field(default="#" + bytes(MASK_COLOUR).hex(), pattern="^#[0-9a-f]{6}$")
    brightness: float = Field(default=0, ge=-1, le=1)
    contrast: float = Field(default=0, ge=-1, le=1)


class Settings(_Checked):
    """Every setting that is not about the overlay."""

    reviewer: Annotated[str, StringConstraints(strip_whitespace=True)] = ""
    """Empty for the login name."""
    model: Path | None = None
    """None for the shipped model, whose path an upgrade may change."""
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    mode: Mode | None = None
    """None for the device's default."""
    sam: Path | None = None
    sam_tracker: bool = False
    cache_gigabytes: int = Field(default=10, ge=1, le=10_000)
    adapt_frames: int = Field(default=0, ge=0)
    """Zero for the usual number, as with `adapt_steps`."""
    adapt_steps: int = Field(default=0, ge=0)
    export_format: str = "png"
    export_classes: str = ""
    export_every: int = Field(default=1, ge=1, le=100_000)
    export_ticked: str = ""
    """The names of the export dialog's ticked options, with spaces between them."""
    export_folder: Path | None = None
    """The folder in which the last export was made."""
    recent: tuple[Path, ...] = ()
    geometry: bytes = b""
    layout_panes: bytes = b""
    """Qt's record of the side panes' widths, as `layout_lists` is of the two lists' heights."""
    layout_lists: bytes = b""
    layout_advanced: bool = False
    tour_seen: bool = False


_KEYS: dict[str, tuple[type[_Checked], str]] = {
    **{re.sub("^(adapt|export|layout)_", r"\1/", n): (Settings, n) for n in Settings.model_fields},
    **{f"look/{n}": (OverlayStyle, n) for n in OverlayStyle.model_fields if n not in _NOT_KEPT},
}
"""Each key of the file, with the field that it holds."""
_ANY_CASE = ("device", "mode", "heatmap_kind", "mask_colour")


class SettingsFile:
    """The current settings. A value that cannot be read gets its default, and a notice."""

    changed = Signal()
    overlay_changed = Signal()

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or data_folder() / "settings.ini"
        self._unsaved: dict[str, Any] = {}
        self.notice: str | None = None
        values: dict[type[_Checked], dict[str, Any]] = {Settings: {}, OverlayStyle: {}}
        try:
            entries, unread = self._read()
        except OSError as error:
            entries, unread = {}, []
            self.notice = f"The settings could not be read: {describe(error)}"
        for key, text in entries.items():
            if key in _KEYS:
                kind, name = _KEYS[key]
                values[kind] |= _parsed(name, text)
            else:
                unread.append(key)
        self.values, self.overlay = (
            Settings(**values[Settings]),
            OverlayStyle(**values[OverlayStyle]),
        )
        if unread:
            names = ", ".join(unread[:5]).encode(errors="replace").decode()[:200]
            self.notice = f"These entries of {self.path.name} were not understood: {names}. "
            self.notice += "Their defaults are used."

    @property
    def is_saved(self) -> bool:
        return not self._unsaved

    def update(self, **changes: Any) -> None:
        self.values = Settings(**dict(self.values) | changes)
        self._remember(Settings, changes)

    def update_overlay(self, **changes: Any) -> None:
        before, self.overlay = self.overlay, OverlayStyle(**dict(self.overlay) | changes)
        if self.overlay != before:
            self._remember(OverlayStyle, changes)
            self.overlay_changed.emit()

    def add_recent(self, path: Path) -> None:
        self.update(recent=[*dict.fromkeys([path.absolute(), *self.values.recent])][:_RECENT_COUNT])

    def save(self) -> None:
        """Write what has changed, and keep what another copy of the program wrote meanwhile."""
        if not self._unsaved:
            return
        entries, unread = self._read()
        if unread:
            shutil.copyfile(self.path, self.path.with_suffix(".ini.damaged"))
        ini.write(self.path, entries | {k: ini.encode(v) for k, v in self._unsaved.items()})
        self._unsaved.clear()

    def _remember(self, changed: type[_Checked], changes: dict[str, Any]) -> None:
        source = self.values if changed is Settings else self.overlay
        for key, (kind, name) in _KEYS.items():
            if kind is changed and name in changes:
                self._unsaved[key] = getattr(source, name)
        self.changed.emit()

    def _read(self) -> tuple[dict[str, str], list[str]]:
        """The entries that are valid or that another version wrote, and the others' names."""
        entries, unread = ini.read(self.path)
        for key in [key for key in entries if key in _KEYS]:
            kind, name = _KEYS[key]
            try:
                kind(**_parsed(name, entries[key]))
            except (ValidationError, ValueError):
                unread.append(key)
                del entries[key]
        return entries, unread


def _parsed(name: str, text: str) -> dict[str, Any]:
    """The field as it is before validation, or nothing if the entry is empty."""
    if name == "recent":
        return {name: ini.decode_list(text)}
    value = ini.decode(text.lower() if name in _ANY_CASE else text)
    return {name: value} if value else {}
