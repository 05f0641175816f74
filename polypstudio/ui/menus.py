"""The one table of actions: each one's text, handler, condition, keys and icon."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMenu, QWidget

from polypengine.masks import shapes
from polypengine.shipped import DEMO, resource
from polypstudio.project.rows import TAGS, State
from polypstudio.study.readings.disagreements import Choice
from polypstudio.ui.actions import Action, Condition, Menu
from polypstudio.ui.canvas.view import Canvas
from polypstudio.ui.dialogs import help
from polypstudio.ui.dialogs.doctor import show_doctor
from polypstudio.ui.dialogs.launcher import Dialogs
from polypstudio.ui.panels.sheet_grid import SheetGrid
from polypstudio.ui.study.launcher import StudyDialogs
from polypstudio.ui.tools.toolbox import Toolbox
from polypstudio.workspace.commands import Command
from polypstudio.workspace.outlining.sheet import Sheet
from polypstudio.workspace.workspace import Workspace


# The formatter would give each argument a line, and the table would no longer read as one.
# fmt: off
def define_menus(
    window: QWidget, space: Workspace, toolbox: Toolbox, canvas: Canvas, grid: SheetGrid,
    dialogs: Dialogs, recent: QMenu, reset_layout: Command,
) -> dict[str, Menu]:
    playback, review, selection = space.playback, space.review, space.selection
    findings, marks, lesions, settings = space.findings, space.marks, space.lesions, space.settings
    options, sheets, outlining = toolbox.options, space.sheets, space.outlining
    navigation, study, adjudication = space.navigation, space.study, space.study.adjudication
    study_dialogs = StudyDialogs(window, space, dialogs.show)
    verdicts = space.verdicts

    def project() -> bool:
        return space.opened is not None

    def recording() -> bool:
        return space.current is not None and not space.on_worklist

    def sighted() -> bool:
        return space.reader.sees_model

    def model() -> bool:
        return recording() and sighted()

    def picture() -> bool:
        """The sheet has its own use for the keys that act on the frame in view."""
        return recording() and not playback.covered

    def frame() -> bool:
        """Whether the frame's own masks are in view, and so may be changed."""
        return picture() and not adjudication.hides_labels

    def whole_study() -> bool:
        return project() and sighted()

    def adjudicating() -> bool:
        return adjudication.current is not None

    def model_frame() -> bool:
        return frame() and sighted()

    def has_sam() -> bool:
        return space.service.sam_folder is not None

    def next_undo() -> str | None:
        return step.tool if space.opened and (step := space.opened.history.next_undo) else None

    def next_redo() -> str | None:
        return step.tool if space.opened and (step := space.opened.history.next_redo) else None

    def cancel() -> None:
        canvas.setFocus()
        undone = space.repairs.drop() or toolbox.cancel() or sheets.go_back()
        undone = undone or adjudication.compare_again()
        if not undone and not selection.clear_one():
            if toolbox.name == "pan" and window.isFullScreen():
                full_screen()
            toolbox.choose("pan")

    def full_screen() -> None:
        window.setWindowState(window.windowState() ^ Qt.WindowState.WindowFullScreen)

    def tone(name: str, text: str, keys: str, field: str, step: float) -> Action:
        def adjust() -> None:
            value = round(getattr(settings.overlay, field) + step, 2)
            settings.update_overlay(**{field: min(max(value, -1), 1)})

        return Action(name, text, adjust, recording, keys, mid_edit=True)

    def tool(name: str, text: str, keys: str, icon: str, when: Condition = frame) -> Action:
        return Action(name, text, partial(toolbox.choose, name), when, keys, icon,
                      checked=lambda: toolbox.name == name)

    def overlay(name: str, field: str, text: str, keys: str, when: Condition) -> Action:
        def toggle() -> None:
            settings.update_overlay(**{field: not getattr(settings.overlay, field)})

        ticked_when = field != "visible"
        return Action(name, text, toggle, when, keys, mid_edit=True,
                      checked=lambda: getattr(settings.overlay, field) == ticked_when)

    def on_sheet(
        name: str, text: str, run: Callable[[Sheet], object], keys: str, icon: str = "",
        short: str = "", checked: Condition | None = None,
    ) -> Action:
        return Action(name, text, lambda: sheets.showing and run(sheets.showing),
                      lambda: sheets.showing, keys, icon, checked, short=short)

    def correct(sheet: Sheet) -> None:
        sheet.correct()
        toolbox.choose_for_sheet()

    async def draw_anew() -> None:
        await adjudication.draw_anew()
        if toolbox.name not in ("brush", "polygon", "lasso", "click"):
            toolbox.choose("lasso")

    def concluding(command: Command) -> Command:
        return partial(sheets.concluding, command)

    def verdict(state: State) -> Command:
        return concluding(partial(study.give, state, partial(review.mark, state)))

    def take(choice: Choice, text: str, keys: str, short: str) -> Action:
        return Action(f"take_{choice}", text, partial(adjudication.take, choice),
                      partial(adjudication.offers, choice), keys, short=f"{keys}  {short}")

    def tag(kind: str, keys: str) -> Action:
        return Action(f"tag_{kind}", f"Tag the stretch: {TAGS[kind].lower()}",
                      partial(marks.tag, kind), frame, keys, short=TAGS[kind],
                      checked=partial(marks.is_tagged, kind))

    menus: dict[str, Menu] = {}
    menus["&File"] = [
        Action("open", "Open…", dialogs.open_file, None, "Ctrl+O", "folder-open-outline"),
        Action("open_folder", "Open a folder of images…", dialogs.open_folder, None,
               "Ctrl+Shift+O", "folder-image"),
        recent,
        Action("demo", "Try the demo", partial(space.opening.open, resource(DEMO)),
               icon="play-box-outline"),
        None,
        Action("new_project", "New study…", space.opening.new_project, None, "Ctrl+N",
               "clipboard-plus-outline"),
        Action("save_as", "Save the project as…", space.save_as, project, "Ctrl+Shift+S"),
        Action("add", "Add recordings…", dialogs.add_files, project, "Ctrl+Shift+A", "plus",
               short="Add recordings"),
        Action("add_folder", "Add a folder…", dialogs.add_folder, project,
               icon="folder-plus-outline"),
        Action("details", "Recording's name, patient and split…", dialogs.details, recording,
               "F2", "card-text-outline"),
        Action("locate", "Find moved recordings…", space.opening.locate, project,
               icon="folder-search-outline"),
        Action("remove", "Remove the recording…", space.opening.remove,
               lambda: project() and not space.on_worklist, icon="minus"),
        None,
        Action("import", "Import masks…", dialogs.import_masks, model, "Ctrl+I", "import"),
        Action("export", "Export…", dialogs.export, project, "Ctrl+E", "export", short="Export"),
        Action("report", "Save a report…", dialogs.report, model, "Ctrl+R",
               "file-document-outline"),
        None,
        Action("settings", "Settings…", dialogs.settings, None, "Ctrl+,", "cog-outline"),
        Action("close", "Close the project", partial(space.set_project, None), project, "Ctrl+W"),
        Action("quit", "Quit", window.close, None, "Ctrl+Q"),
    ]
    menus["&Edit"] = [
        Action("undo", "Undo", lambda: toolbox.step_back() or space.undo(),
               lambda: next_undo() or review.draft, "Ctrl+Z", "undo", detail=next_undo,
               mid_edit=True),
        Action("redo", "Redo", space.redo, next_redo, "Ctrl+Shift+Z Ctrl+Y", "redo",
               detail=next_redo),
        Action("step_back", "Remove the last corner", toolbox.step_back, recording, "Backspace",
               mid_edit=True),
        Action("cancel", "Cancel, or clear the selection", cancel, picture, "Esc", mid_edit=True),
        None,
        Action("fill_holes", "Fill holes", partial(review.reshape, "fill holes", shapes.fill_holes),
               frame, "F", "format-color-fill"),
        Action("smooth", "Smooth", partial(review.reshape, "smooth", shapes.smooth), frame,
               "S", "blur"),
        Action("grow", "Grow", partial(review.reshape, "grow", shapes.grow), frame, "G",
               "arrow-expand-all"),
        Action("shrink", "Shrink", partial(review.reshape, "shrink", shapes.shrink), frame,
               "Shift+G", "arrow-collapse-all"),
        Action("copy_previous", "Copy the previous frame's mask", review.copy_previous, frame,
               "C", "content-duplicate"),
        Action("revert", "Go back to the model's mask", review.revert, frame, "M",
               "backup-restore"),
    ]
    menus["&Tools"] = [
        tool("pan", "Pan", "V", "hand-back-right-outline"),
        tool("brush", "Brush", "B", "brush"),
        tool("eraser", "Eraser", "E", "eraser"),
        tool("reshape", "Reshape: drag an outline's edge", "Shift+R", "vector-curve"),
        tool("click", "Click or box", "W", "cursor-default-click-outline", model_frame),
        tool("polygon", "Polygon", "P", "vector-polygon"),
        tool("lasso", "Lasso", "L", "lasso"),
        tool("island", "Remove an island", "K", "selection-ellipse-remove"),
        tool("assign", "Give a piece to another lesion", "R", "swap-horizontal"),
        None,
        Action("cut", "Polygon and lasso cut", options.toggle_cutting, recording, "X",
               "content-cut", checked=lambda: options.cutting, mid_edit=True),
        Action("smaller", "Smaller brush or reach", partial(options.scale_size, -1), recording, "[",
               mid_edit=True),
        Action("larger", "Larger brush or reach", partial(options.scale_size, 1), recording, "]",
               mid_edit=True),
        None,
        tool("field", "Adjust the field of view", "", "crop",
             lambda: space.current and not space.current.row.stills),
        tool("hide", "Mark areas to hide in exports", "", "incognito"),
        None,
        Action("download_sam", "Download SAM, for better clicks", space.models.download_sam,
               icon="download", visible=lambda: not has_sam()),
        Action("choose_sam", "Use SAM from a folder…", dialogs.choose_sam),
        Action("sam_tracker", "Propagate with SAM too (slow without a GPU)",
               lambda: settings.update(sam_tracker=not settings.values.sam_tracker), has_sam,
               checked=lambda: has_sam() and settings.values.sam_tracker),
    ]
    menus["&Review"] = [
        Action("approve", "Approve and move on",
               concluding(lambda: toolbox.finish() or study.give(None, review.approve)), picture,
               "Return Enter", "check-bold", short="Approve", mid_edit=True),
        Action("no_polyp", "No polyp", verdict(State.NO_POLYP), picture, "N",
               "circle-off-outline", short="No polyp"),
        Action("unusable", "Unusable", verdict(State.UNUSABLE), picture, "U",
               "image-off-outline", short="Unusable"),
        None,
        Action("propagate", "Propagate both ways", space.propagate, model, "Ctrl+P",
               "arrow-expand-horizontal"),
        Action("propagate_forward", "Propagate forwards", partial(space.propagate, 1), model,
               "Ctrl+Right"),
        Action("propagate_back", "Propagate backwards", partial(space.propagate, -1), model,
               "Ctrl+Left"),
        Action("stop_outlining", "Stop outlining, and keep what is done", outlining.stop,
               lambda: outlining.lesion, "Ctrl+.", short="Stop", mid_edit=True),
        None,
        Action("stretch_start", "Start a stretch here", selection.start_stretch, recording, "I"),
        Action("stretch_end", "End the stretch here", selection.end_stretch, recording, "O"),
        None,
        Action("next_unreviewed", "Next unreviewed frame",
               partial(review.jump, State.UNREVIEWED, 1), frame, "PgDown"),
        Action("previous_unreviewed", "Previous unreviewed frame",
               partial(review.jump, State.UNREVIEWED, -1), frame, "PgUp"),
        Action("next_corrected", "Next corrected frame",
               partial(review.jump, State.CORRECTED, 1), recording, "Shift+PgDown"),
        Action("previous_corrected", "Previous corrected frame",
               partial(review.jump, State.CORRECTED, -1), recording, "Shift+PgUp"),
        None,
        Action("blind", "Blind mode", lambda: space.set_blind(sighted()),
               lambda: space.opened and not space.opened.without_model, "Ctrl+B",
               "eye-off-outline", checked=lambda: not sighted()),
    ]
    menus["&Sheet"] = [
        Action("sheet", "Show the lesion's sheet", sheets.open_current,
               lambda: frame() and (sighted() or sheets.sheet), "Shift+S", "view-grid-outline",
               short="Sheet"),
        on_sheet("approve_page", "Approve the page", Sheet.approve, "Return Enter", "check-bold",
                 "Approve the page (Enter)"),
        on_sheet("correct", "Correct the highlighted frame", correct, "W"),
        on_sheet("strike", "Strike it out as showing no lesion", Sheet.strike, "N Del"),
        on_sheet("strike_unusable", "Strike it out as unusable",
                 lambda sheet: sheet.strike(State.UNUSABLE), "U"),
        on_sheet("strike_empty", "Strike out the page's frames that have no mask",
                 Sheet.strike_empty, "Shift+N", "close-box-multiple-outline", "Strike out empty"),
        on_sheet("whole_frames", "Show whole frames", Sheet.toggle_whole, "F", "crop-free",
                 "Whole frames", lambda: sheets.sheet and sheets.sheet.whole),
        None,
        on_sheet("cell_left", "Highlight the frame to the left",
                 lambda sheet: sheet.highlight(sheet.place - 1), "Left A"),
        on_sheet("cell_right", "Highlight the frame to the right",
                 lambda sheet: sheet.highlight(sheet.place + 1), "Right D"),
        on_sheet("cell_up", "Highlight the frame above",
                 lambda sheet: sheet.highlight(sheet.place - grid.columns), "Up"),
        on_sheet("cell_down", "Highlight the frame below",
                 lambda sheet: sheet.highlight(sheet.place + grid.columns), "Down"),
        on_sheet("next_page", "Skip to the next page", Sheet.next_page, "PgDown", "chevron-right",
                 "Skip"),
        on_sheet("previous_page", "Back to the skipped page", Sheet.previous_page, "PgUp",
                 "chevron-left", "Back"),
        on_sheet("close_sheet", "Close the sheet", Sheet.close, "Esc", "close", "Close"),
    ]
    menus["Fi&ndings"] = [
        Action("analyse_all", "Analyse all recordings", space.analysis.toggle, project,
               icon="playlist-play", checked=lambda: space.analysis.queue, short="Analyse all"),
        None,
        Action("next_finding", "Next finding", partial(study.go_on, findings.next_anywhere),
               lambda: study.is_limited or model() or (space.on_worklist and sighted()), "J",
               "skip-next-outline", short="Next finding (J)"),
        Action("loop", "Loop the finding", findings.toggle_loop, model, "Z", "repeat"),
        Action("accept", "Accept it as a lesion", verdicts.accept, model_frame, "Y",
               "thumb-up-outline", short="Accept (Y)"),
        Action("same_lesion", "Accept it as another view of an earlier lesion",
               verdicts.accept_as_earlier, model_frame, "Shift+Y", "link-variant"),
        Action("reject", "Reject it, or its selected part", verdicts.reject, model_frame, "Del",
               "thumb-down-outline", short="Reject (Del)"),
        Action("reject_with_reason", "Reject it, and say why…", verdicts.reject_with_reason,
               model_frame, "Ctrl+Del"),
        Action("look_alikes", "Compare those that look like a rejected one…",
               space.look_alikes.compare, model, "Shift+Del", "compare"),
        Action("cut_finding", "Cut it in two at this frame", space.repairs.cut, frame,
               "Shift+X", "arrow-split-vertical"),
        Action("next_in_queue", "Next frame to review", space.next_to_review, model, "Shift+J",
               "skip-next-outline", short="Next frame (Shift+J)"),
        None,
        Action("sight_first", "A lesion's first frame", partial(marks.sight, is_first=True),
               recording, "Shift+I"),
        Action("sight_last", "Its last frame", partial(marks.sight, is_first=False), recording,
               "Shift+O"),
        Action("caecum", "The caecum is reached here", partial(marks.set_landmark, "caecum"),
               recording, "Shift+C"),
        Action("exit", "The scope exits here", partial(marks.set_landmark, "exit"), recording,
               "Shift+E"),
        Action("mark_poor", "Mark poor stretches: the selected one, or all detected",
               marks.mark_poor, recording),
        Action("skip_poor", "Skip poor stretches when playing", marks.toggle_skipping, recording,
               checked=lambda: marks.skipping),
        *(tag(kind, f"Ctrl+{key}") for key, kind in enumerate(TAGS, 1)),
        Action("clear_marks", "Clear the marks on this frame or stretch", marks.clear, recording),
    ]
    menus["&Lesions"] = [
        Action("new_lesion", "New lesion", lesions.add, recording, "Ctrl+L", "plus"),
        Action("next_lesion", "Select the next lesion", lesions.select_next, recording, "Q"),
        Action("split", "Split the lesion at this frame", lesions.split, recording,
               icon="call-split"),
        Action("merge", "Merge the lesion into…", lesions.merge, recording, icon="call-merge"),
        Action("merge_at_cut", "Merge two that meet at a cut between files…", lesions.merge_at_cut,
               lesions.meeting_at_cut),
        Action("reassign", "Reassign it in this frame or stretch…", lesions.reassign, recording,
               icon="swap-horizontal"),
        Action("delete_lesion", "Delete the lesion…", lesions.delete, recording,
               icon="delete-outline"),
        None,
        Action("lesion_table", "Table of all lesions", dialogs.lesion_table,
               lambda: project() and sighted(), "Ctrl+T", "table"),
    ]
    menus["St&udy"] = [
        Action("worklist", "Worklist", lambda: space.show_worklist(not space.on_worklist),
               project, "F4", "format-list-checks", checked=lambda: space.on_worklist,
               short="Worklist"),
        Action("done", "This procedure is done", study.worklist.toggle_done, recording, "Ctrl+D",
               checked=study.worklist.is_done),
        None,
        Action("group", "Group files into procedures…", study.worklist.propose, project),
        Action("protocol", "The study's own fields…", study_dialogs.protocol, whole_study),
        Action("read_table", "Read a table of patients or pathology…", study_dialogs.read_table,
               whole_study, icon="table-arrow-left", short="Read a table"),
        Action("split_study", "Split by patient…", study_dialogs.split, whole_study,
               icon="chart-pie", short="Split"),
        None,
        Action("reading_copy", "Make a reading copy…", study_dialogs.reading_copy, project,
               icon="account-plus-outline", short="Reading copy"),
        Action("take_in_reading", "Take in a second reading…", study_dialogs.take_in_reading,
               whole_study, icon="account-arrow-left-outline", short="Second reading"),
        Action("agreement", "Agreement and adjudication…", study_dialogs.agreement, whole_study),
        take(Choice.FIRST, "Take the first reading", "1", "First reader"),
        take(Choice.SECOND, "Take the second reading", "2", "Second reader"),
        take(Choice.UNION, "Take their union", "3", "Union"),
        take(Choice.OVERLAP, "Take their overlap", "4", "Overlap"),
        Action("draw_anew", "Draw anew", draw_anew, partial(adjudication.offers, Choice.OWN), "5",
               short="5  Draw anew"),
        Action("skip_disagreement", "Skip this disagreement", adjudication.skip, adjudicating,
               short="Skip (J)"),
        Action("stop_adjudicating", "Stop adjudicating", adjudication.stop, adjudicating,
               short="Stop"),
        None,
        Action("results", "Write the study's results…", study_dialogs.results, whole_study,
               icon="chart-box-outline", short="Results"),
    ]
    menus["&Model"] = [
        Action("adapt", "Adapt the model to these recordings…", dialogs.adapt, sighted,
               "Ctrl+Shift+M", "school-outline", short="Adapt"),
        Action("models", "Models…", dialogs.models, sighted, "Ctrl+M", "format-list-bulleted"),
        Action("import_predictions", "Take in an analysis made elsewhere…",
               dialogs.import_predictions),
    ]
    menus["&View"] = [
        Action("play", "Play or pause", navigation.toggle_playing, recording, "Space", "play"),
        Action("back", "Previous frame", partial(navigation.step, -1), picture, "Left A",
               "chevron-left"),
        Action("forward", "Next frame", partial(navigation.step, 1), picture, "Right D",
               "chevron-right"),
        Action("leap_back", "Back a second", partial(navigation.step_seconds, -1), recording,
               "Shift+Left"),
        Action("leap_forward", "Forward a second", partial(navigation.step_seconds, 1), recording,
               "Shift+Right"),
        Action("first", "First frame", navigation.to_first, recording, "Home"),
        Action("last", "Last frame", navigation.to_last, recording, "End"),
        Action("go_to", "Go to frame…", dialogs.go_to_frame, recording, "Ctrl+G"),
        Action("slower", "Slower", partial(playback.change_speed, -1), recording, ","),
        Action("faster", "Faster", partial(playback.change_speed, 1), recording, "."),
        None,
        Action("zoom_in", "Zoom in", partial(canvas.zoom, 1.5), recording, "+ =",
               "magnify-plus-outline", mid_edit=True),
        Action("zoom_out", "Zoom out", partial(canvas.zoom, 1 / 1.5), recording, "-",
               "magnify-minus-outline", mid_edit=True),
        Action("fit", "Fit the picture", canvas.fit, recording, "0", "fit-to-screen-outline",
               mid_edit=True),
        Action("zoom_to_field", "Zoom to the field of view", canvas.zoom_to_field, recording, "9",
               mid_edit=True),
        Action("zoom_to_lesion", "Zoom to the lesion", canvas.zoom_to_lesion, recording, "8",
               "image-filter-center-focus", mid_edit=True),
        Action("full_screen", "Full screen", full_screen, None, "F11", "fullscreen",
               checked=window.isFullScreen, mid_edit=True),
        Action("reset_layout", "Reset the layout", reset_layout, mid_edit=True),
        None,
        tone("brighter", "Brighter", "Ctrl+Up", "brightness", 0.1),
        tone("darker", "Darker", "Ctrl+Down", "brightness", -0.1),
        tone("more_contrast", "More contrast", "Ctrl+Shift+Up", "contrast", 0.1),
        tone("less_contrast", "Less contrast", "Ctrl+Shift+Down", "contrast", -0.1),
        Action("reset_tones", "Reset brightness and contrast",
               partial(settings.update_overlay, brightness=0, contrast=0),
               lambda: settings.overlay.brightness or settings.overlay.contrast, "Ctrl+0",
               "restore", mid_edit=True),
        None,
        overlay("hide_overlay", "visible", "Hide the overlay", "H", recording),
        overlay("heatmap", "heatmap", "Where the model looks", "T", model),
        overlay("unfamiliar", "unfamiliar", "Unfamiliar content", "Shift+T", model),
    ]
    menus["&Help"] = [
        Action("tour", "Take the tour", space.tour.take, icon="compass-outline"),
        Action("keys", "Keys", partial(help.show_keys, window, menus), None, "F1",
               "keyboard-outline"),
        Action("doctor", "Check this computer…", lambda: show_doctor(window, space.service.model)),
        Action("about", "About PolypStudio", partial(help.show_about, window)),
    ]
    return menus
# fmt: on
