"""What the user prefers, kept between runs."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, cast

from PySide6.QtCore import QObject, QSettings, Signal

from polypengine.inference.prediction import HeatmapKind
from polypengine.masks.drawing import MASK_COLOUR
from polypengine.shipped import MODEL, resource
from polypstudio.editing.context import login_name
from polypstudio.paths import data_folder, sam_folder

_RECENT = 10
_NOT_KEPT = ("visible", "cutoff")
"""A hidden overlay or an odd cut-off would mislead on the next day."""


@dataclass(frozen=True)
class OverlayStyle:
    """How the overlay is drawn."""

    visible: bool = True
    outline: bool = True
    fill: float = 0.12
    cutoff: float = 0.5
    heatmap: bool = True
    heatmap_kind: HeatmapKind = "mixture"
    heatmap_opacity: float = 0.4
    inset: bool = False
    follow_cursor: bool = False
    unfamiliar: bool = False
    mask_colour: str = "#" + bytes(MASK_COLOUR).hex()


def open_store(parent: QObject | None = None) -> QSettings:
    return QSettings(str(data_folder() / "settings.ini"), QSettings.Format.IniFormat, parent)


class Preferences(QObject):
    look_changed = Signal()
    recent_changed = Signal()

    def __init__(self, parent: QObject, cutoff: float) -> None:
        super().__init__(parent)
        self.store = open_store(self)
        kept: dict[str, Any] = {
            field.name: self.store.value(f"look/{field.name}", field.default, type(field.default))
            for field in fields(OverlayStyle)
            if field.name not in _NOT_KEPT
        }
        self.look = OverlayStyle(**kept, cutoff=cutoff)

    def set_look(self, name: str, value: Any) -> None:
        if getattr(self.look, name) != value:
            self.look = replace(self.look, **{name: value})
            if name not in _NOT_KEPT:
                self.store.setValue(f"look/{name}", value)
            self.look_changed.emit()

    @property
    def reviewer(self) -> str:
        return cast(str, self.store.value("reviewer", "", str)) or login_name()

    def set_reviewer(self, name: str) -> None:
        self.store.setValue("reviewer", name.strip())

    @property
    def sam_folder(self) -> Path | None:
        """The folder that the user chose, or else the downloaded one, if either is there."""
        chosen = cast(str, self.store.value("sam", "", str))
        return next((Path(f) for f in (chosen, sam_folder()) if f and Path(f).is_dir()), None)

    @property
    def sam_tracker(self) -> bool:
        return cast(bool, self.store.value("sam_tracker", False, bool))

    @property
    def cache_gigabytes(self) -> int:
        return max(1, cast(int, self.store.value("cache_gigabytes", 10, int)))

    @property
    def adaptation_size(self) -> tuple[int | None, int | None]:
        """Frames and steps, if the settings file gives others than the usual."""
        frames, steps = (
            cast(int, self.store.value(f"adapt/{n}", 0, int)) for n in ("frames", "steps")
        )
        return frames or None, steps or None

    def set_model(self, path: Path) -> None:
        """The shipped one is not kept by its path, which an upgrade may change."""
        self.store.setValue("model", "" if path == resource(MODEL) else str(path.absolute()))

    def recent(self) -> list[Path]:
        return [Path(path) for path in cast(list[str], self.store.value("recent", [], list))]

    def add_recent(self, path: Path) -> None:
        paths = dict.fromkeys([path.absolute(), *self.recent()])
        self.store.setValue("recent", [str(path) for path in paths][:_RECENT])
        self.recent_changed.emit()

    def clear_recent(self) -> None:
        self.store.remove("recent")
        self.recent_changed.emit()
