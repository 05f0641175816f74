"""What each action does, and when it is enabled or ticked."""

from collections.abc import Callable, Mapping
from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QInputDialog

from polypengine.masks import shapes
from polypstudio.project.rows import State
from polypstudio.ui import help
from polypstudio.ui.actions import SPECS
from polypstudio.ui.assistance import Assistance
from polypstudio.ui.canvas import Canvas
from polypstudio.ui.details_dialog import edit_details
from polypstudio.ui.dialogs import reporting
from polypstudio.ui.lesion_commands import LesionCommands
from polypstudio.ui.lesion_table import LesionTable
from polypstudio.ui.model_commands import ModelCommands
from polypstudio.ui.opening import Opening
from polypstudio.ui.review import Review
from polypstudio.ui.toolbox import Toolbox
from polypstudio.ui.triage import Triage

_WHILE_DRAWING = frozenset(
    {"undo", "step_back", "cancel", "approve", "cut", "smaller", "larger"}
    | {"zoom_in", "zoom_out", "fit", "hide_overlay", "heatmap"}
)
"""Any other action first keeps what is half drawn."""


_SHOW_THE_MODEL = (
    *("heatmap", "click", "propagate", "propagate_forward", "propagate_back", "next_in_queue"),
    *("next_finding", "loop", "accept", "same_lesion", "reject", "unfamiliar", "adapt", "models"),
)
"""Blind mode turns these off."""


class Commands(QObject):
    def __init__(
        self,
        actions: Mapping[str, QAction],
        review: Review,
        toolbox: Toolbox,
        canvas: Canvas,
        opening: Opening,
        triage: Triage,
        models: ModelCommands,
    ) -> None:
        super().__init__(review)
        self._actions, self._review, self._toolbox, self._canvas = actions, review, toolbox, canvas
        space = self._space = review.workspace
        playback, preferences, lesions = space.playback, space.preferences, LesionCommands(review)
        self._triage, assistance = triage, Assistance(review)
        self._table: LesionTable | None = None
        self._handlers: dict[str, Callable[[], object]] = {
            "open": opening.choose_file,
            "open_folder": opening.choose_folder,
            "demo": opening.open_demo,
            "new_project": opening.new_project,
            "save_as": space.save_as,
            "add": opening.choose_additions,
            "add_folder": opening.choose_folder_to_add,
            "details": partial(edit_details, space),
            "locate": opening.locate,
            "remove": opening.remove,
            "import": self._import,
            "export": self._export,
            "settings": models.settings,
            "adapt": models.adapt,
            "models": models.models,
            "import_predictions": models.import_predictions,
            "close": partial(space.set_project, None),
            "quit": space.window.close,
            "undo": lambda: None if toolbox.step_back() else space.undo(),
            "redo": space.redo,
            "step_back": toolbox.step_back,
            "cancel": self._cancel,
            "fill_holes": partial(review.reshape, "fill holes", shapes.fill_holes),
            "smooth": partial(review.reshape, "smooth", shapes.smooth),
            "grow": partial(review.reshape, "grow", shapes.grow),
            "shrink": partial(review.reshape, "shrink", shapes.shrink),
            "copy_previous": review.copy_previous,
            "revert": review.revert,
            **{name: partial(toolbox.choose, name) for name in toolbox.tools},
            "cut": lambda: toolbox.set_cutting(not toolbox.cutting),
            "smaller": partial(toolbox.scale_brush, -1),
            "larger": partial(toolbox.scale_brush, 1),
            "approve": lambda: None if toolbox.settle() else review.approve(),
            "no_polyp": partial(review.mark, State.NO_POLYP),
            "unusable": partial(review.mark, State.UNUSABLE),
            "stretch_start": review.start_stretch,
            "stretch_end": review.end_stretch,
            "next_unreviewed": partial(review.jump, State.UNREVIEWED, 1),
            "previous_unreviewed": partial(review.jump, State.UNREVIEWED, -1),
            "next_corrected": partial(review.jump, State.CORRECTED, 1),
            "previous_corrected": partial(review.jump, State.CORRECTED, -1),
            "blind": lambda: space.set_blind(not space.blind),
            "report": assistance.write_report,
            "download_sam": assistance.download_sam,
            "choose_sam": assistance.choose_sam,
            "sam_tracker": lambda: preferences.store.setValue(
                "sam_tracker", not preferences.sam_tracker
            ),
            "propagate": partial(assistance.propagate, 1, -1),
            "propagate_forward": partial(assistance.propagate, 1),
            "propagate_back": partial(assistance.propagate, -1),
            "analyse_all": assistance.toggle_analyse_all,
            "next_finding": triage.next_finding,
            "loop": triage.toggle_loop,
            "accept": triage.accept,
            "same_lesion": triage.accept_as_earlier,
            "reject": triage.reject,
            "next_in_queue": triage.next_in_queue,
            "sight_first": partial(triage.sight, True),
            "sight_last": partial(triage.sight, False),
            "caecum": partial(triage.landmark, "caecum"),
            "exit": partial(triage.landmark, "exit"),
            "mark_poor": triage.mark_poor,
            "skip_poor": triage.toggle_skipping,
            "clear_marks": triage.clear_marks,
            "new_lesion": lesions.add,
            "next_lesion": lesions.select_next,
            "split": lesions.split,
            "merge": lesions.merge,
            "reassign": lesions.reassign,
            "delete_lesion": lesions.delete,
            "lesion_table": self._show_table,
            "play": playback.toggle,
            "back": partial(playback.step, -1),
            "forward": partial(playback.step, 1),
            "leap_back": partial(self._leap, -1),
            "leap_forward": partial(self._leap, 1),
            "first": partial(playback.seek, 0),
            "last": lambda: playback.seek(review.context().row.frame_count - 1),
            "go_to": self._ask_frame,
            "slower": partial(playback.change_speed, -1),
            "faster": partial(playback.change_speed, 1),
            "zoom_in": partial(canvas.zoom, 1.5),
            "zoom_out": partial(canvas.zoom, 1 / 1.5),
            "fit": canvas.fit,
            "hide_overlay": lambda: preferences.set_look("visible", not preferences.look.visible),
            "heatmap": lambda: preferences.set_look("heatmap", not preferences.look.heatmap),
            "unfamiliar": lambda: preferences.set_look(
                "unfamiliar", not preferences.look.unfamiliar
            ),
            "keys": partial(help.show_keys, space.window),
            "about": partial(help.show_about, space.window),
        }
        for name in SPECS.keys() - {"recent"}:
            actions[name].triggered.connect(partial(self._run, name, self._handlers[name]))
        for signal in (
            space.project_changed,
            space.recording_changed,
            space.changed,
            preferences.look_changed,
            toolbox.changed,
            review.draft_changed,
            playback.backlog_changed,
        ):
            signal.connect(self._refresh)
        self._refresh()

    def _run(self, name: str, handler: Callable[[], object], *_: object) -> None:
        with reporting(self._space.window):
            if name not in _WHILE_DRAWING:
                self._space.about_to_act.emit()
            handler()
        self._refresh()

    def _refresh(self) -> None:
        space, actions, look = self._space, self._actions, self._space.preferences.look
        has_sam = space.playback.assistant.sam_folder is not None
        actions["download_sam"].setVisible(not has_sam)
        has = {"": True, "project": space.project is not None, "recording": space.row is not None}
        undo, redo = (
            (space.history.next_undo, space.history.next_redo) if space.history else (None, None)
        )
        also = {
            "undo": undo is not None or self._review.draft is not None,
            "redo": redo is not None,
            **dict.fromkeys(_SHOW_THE_MODEL, not space.blind),
            "sam_tracker": has_sam,
            "field": space.row is not None and not space.row.stills,
        }
        for name, spec in SPECS.items():
            actions[name].setEnabled(has[spec.needs] and also.get(name, True))
        actions["undo"].setText(f"Undo: {undo.tool}" if undo else "Undo")
        actions["redo"].setText(f"Redo: {redo.tool}" if redo else "Redo")
        ticked = {name: name == self._toolbox.name for name in self._toolbox.tools}
        ticked |= {"cut": self._toolbox.cutting, "blind": space.blind}
        ticked |= {
            "hide_overlay": not look.visible,
            "heatmap": look.heatmap,
            "unfamiliar": look.unfamiliar,
        }
        ticked |= {
            "analyse_all": space.playback.backlog is not None,
            "skip_poor": self._triage.skipping,
        }
        ticked["sam_tracker"] = has_sam and space.preferences.sam_tracker
        for name, checked in ticked.items():
            actions[name].setChecked(checked)

    def _cancel(self) -> None:
        self._canvas.setFocus()
        if self._toolbox.cancel():
            return
        if self._review.stretch is not None:
            self._review.set_stretch(None)
        elif self._review.selected is not None:
            self._review.select(None)
        else:
            self._toolbox.choose("pan")

    def _leap(self, direction: int) -> None:
        self._space.playback.step(
            direction * max(1, round(self._review.context().recording.frame_rate))
        )

    def _ask_frame(self) -> None:
        playback, last = self._space.playback, self._review.context().row.frame_count - 1
        index, chosen = QInputDialog.getInt(
            self._space.window, "PolypStudio", "Go to frame:", playback.index, 0, last
        )
        if chosen:
            playback.seek(index)

    def _show_table(self) -> None:
        self._table = self._table or LesionTable(
            self._review, [self._actions["undo"], self._actions["redo"]]
        )
        self._table.present()

    # These two import their formats' libraries, which starting the window does not wait for.

    def _import(self) -> None:
        from polypstudio.ui.import_dialog import ImportDialog

        self._space.playback.pause()
        dialog = ImportDialog(self._review)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def _export(self) -> None:
        from polypstudio.ui.export_dialog import ExportDialog

        self._space.playback.pause()
        dialog = ExportDialog(self._space)
        dialog.wants_to_hide_areas.connect(partial(self._toolbox.choose, "hide"))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()
