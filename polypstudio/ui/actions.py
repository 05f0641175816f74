"""The one table of actions, from which the menus, toolbar, keys and help sheet are made."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QToolButton, QWidget

from polypstudio.ui.theme import icon


class Spec(NamedTuple):
    name: str
    text: str
    keys: str = ""
    """With spaces between them."""
    icon: str = ""
    needs: Literal["", "project", "recording"] = "recording"
    checkable: bool = False
    short: str = ""
    """Its label on the toolbar, where it has one."""


MENUS: dict[str, list[Spec | None]] = {
    "&File": [
        Spec("open", "Open…", "Ctrl+O", "folder-open-outline", needs=""),
        Spec("open_folder", "Open a folder of images…", "Ctrl+Shift+O", "folder-image", needs=""),
        Spec("recent", "Recent", needs=""),
        Spec("demo", "Try the demo", icon="play-box-outline", needs=""),
        None,
        Spec("new_project", "New project…", "Ctrl+N", needs=""),
        Spec("save_as", "Save the project as…", "Ctrl+Shift+S", needs="project"),
        Spec("add", "Add recordings…", "Ctrl+Shift+A", "plus", needs="project"),
        Spec("add_folder", "Add a folder…", icon="folder-plus-outline", needs="project"),
        Spec("details", "Recording's name, patient and split…", "F2", "card-text-outline"),
        Spec("locate", "Find moved recordings…", icon="folder-search-outline", needs="project"),
        Spec("remove", "Remove the recording…", icon="minus", needs="project"),
        None,
        Spec("import", "Import masks…", "Ctrl+I", "import"),
        Spec("export", "Export…", "Ctrl+E", "export", needs="project", short="Export"),
        Spec("report", "Save a report…", "Ctrl+R", "file-document-outline"),
        None,
        Spec("settings", "Settings…", "Ctrl+,", "cog-outline", needs=""),
        Spec("close", "Close the project", "Ctrl+W", needs="project"),
        Spec("quit", "Quit", "Ctrl+Q", needs=""),
    ],
    "&Edit": [
        Spec("undo", "Undo", "Ctrl+Z", "undo", needs="project"),
        Spec("redo", "Redo", "Ctrl+Shift+Z Ctrl+Y", "redo", needs="project"),
        Spec("step_back", "Remove the last corner", "Backspace"),
        Spec("cancel", "Cancel, or clear the selection", "Esc"),
        None,
        Spec("fill_holes", "Fill holes", "F", "format-color-fill"),
        Spec("smooth", "Smooth", "S", "blur"),
        Spec("grow", "Grow", "G", "arrow-expand-all"),
        Spec("shrink", "Shrink", "Shift+G", "arrow-collapse-all"),
        Spec("copy_previous", "Copy the previous frame's mask", "C", "content-duplicate"),
        Spec("revert", "Go back to the model's mask", "M", "backup-restore"),
    ],
    "&Tools": [
        Spec("pan", "Pan", "V", "hand-back-right-outline", checkable=True),
        Spec("brush", "Brush", "B", "brush", checkable=True),
        Spec("eraser", "Eraser", "E", "eraser", checkable=True),
        Spec("click", "Click or box", "W", "cursor-default-click-outline", checkable=True),
        Spec("polygon", "Polygon", "P", "vector-polygon", checkable=True),
        Spec("lasso", "Lasso", "L", "lasso", checkable=True),
        Spec("island", "Remove an island", "K", "selection-ellipse-remove", checkable=True),
        Spec("assign", "Give a piece to another lesion", "R", "swap-horizontal", checkable=True),
        None,
        Spec("cut", "Polygon and lasso cut", "X", "content-cut", checkable=True),
        Spec("smaller", "Smaller brush", "["),
        Spec("larger", "Larger brush", "]"),
        None,
        Spec("field", "Adjust the field of view", icon="crop", checkable=True),
        Spec("hide", "Mark areas to hide in exports", icon="incognito", checkable=True),
        None,
        Spec(
            "download_sam",
            "Download SAM, for better clicks",
            icon="download",
            needs="",
            short="Get SAM",
        ),
        Spec("choose_sam", "Use SAM from a folder…", needs=""),
        Spec(
            "sam_tracker", "Propagate with SAM too (slow without a GPU)", needs="", checkable=True
        ),
    ],
    "&Review": [
        Spec("approve", "Approve and move on", "Return Enter", "check-bold", short="Approve"),
        Spec("no_polyp", "No polyp", "N", "circle-off-outline", short="No polyp"),
        Spec("unusable", "Unusable", "U", "image-off-outline", short="Unusable"),
        None,
        Spec(
            "propagate",
            "Propagate both ways",
            "Ctrl+P",
            "arrow-expand-horizontal",
            short="Propagate",
        ),
        Spec("propagate_forward", "Propagate forwards", "Ctrl+Right"),
        Spec("propagate_back", "Propagate backwards", "Ctrl+Left"),
        None,
        Spec("stretch_start", "Start a stretch here", "I"),
        Spec("stretch_end", "End the stretch here", "O"),
        None,
        Spec("next_unreviewed", "Next unreviewed frame", "PgDown"),
        Spec("previous_unreviewed", "Previous unreviewed frame", "PgUp"),
        Spec("next_corrected", "Next corrected frame", "Shift+PgDown"),
        Spec("previous_corrected", "Previous corrected frame", "Shift+PgUp"),
        None,
        Spec("blind", "Blind mode", "Ctrl+B", "eye-off-outline", "project", True),
    ],
    "Fi&ndings": [
        Spec(
            "analyse_all",
            "Analyse all recordings",
            icon="playlist-play",
            needs="project",
            checkable=True,
        ),
        None,
        Spec("next_finding", "Next finding", "J", "skip-next-outline"),
        Spec("loop", "Loop the finding", "Z", "repeat"),
        Spec("accept", "Accept it as a lesion", "Y", "thumb-up-outline"),
        Spec(
            "same_lesion",
            "Accept it as another view of an earlier lesion",
            "Shift+Y",
            "link-variant",
        ),
        Spec("reject", "Reject it", "Del", "thumb-down-outline"),
        Spec("next_in_queue", "Next frame to review", "Shift+J", "skip-next-outline"),
        None,
        Spec("sight_first", "A lesion's first frame", "Shift+I"),
        Spec("sight_last", "Its last frame", "Shift+O"),
        Spec("caecum", "The caecum is reached here", "Shift+C"),
        Spec("exit", "The scope exits here", "Shift+E"),
        Spec("mark_poor", "Mark poor stretches: the selected one, or all detected"),
        Spec("skip_poor", "Skip poor stretches when playing", checkable=True),
        Spec("clear_marks", "Clear the marks on this frame or stretch"),
    ],
    "&Lesions": [
        Spec("new_lesion", "New lesion", "Ctrl+L", "plus"),
        Spec("next_lesion", "Select the next lesion", "Q"),
        Spec("split", "Split the lesion at this frame", icon="call-split"),
        Spec("merge", "Merge the lesion into…", icon="call-merge"),
        Spec("reassign", "Reassign it in this frame or stretch…", icon="swap-horizontal"),
        Spec("delete_lesion", "Delete the lesion…", icon="delete-outline"),
        None,
        Spec("lesion_table", "Table of all lesions", "Ctrl+T", "table", needs="project"),
    ],
    "&Model": [
        Spec(
            "adapt",
            "Adapt the model to these recordings…",
            "Ctrl+Shift+M",
            "school-outline",
            needs="",
            short="Adapt",
        ),
        Spec("models", "Models…", "Ctrl+M", "format-list-bulleted", needs=""),
        Spec("import_predictions", "Take in an analysis made elsewhere…", needs=""),
    ],
    "&View": [
        Spec("play", "Play or pause", "Space", "play"),
        Spec("back", "Previous frame", "Left A", "chevron-left"),
        Spec("forward", "Next frame", "Right D", "chevron-right"),
        Spec("leap_back", "Back a second", "Shift+Left"),
        Spec("leap_forward", "Forward a second", "Shift+Right"),
        Spec("first", "First frame", "Home"),
        Spec("last", "Last frame", "End"),
        Spec("go_to", "Go to frame…", "Ctrl+G"),
        Spec("slower", "Slower", ","),
        Spec("faster", "Faster", "."),
        None,
        Spec("zoom_in", "Zoom in", "+ =", "magnify-plus-outline"),
        Spec("zoom_out", "Zoom out", "-", "magnify-minus-outline"),
        Spec("fit", "Fit the picture", "0", "fit-to-screen-outline"),
        None,
        Spec("hide_overlay", "Hide the overlay", "H", checkable=True),
        Spec("heatmap", "Attention heatmap", "T", checkable=True),
        Spec("unfamiliar", "Unfamiliar content", "Shift+T", checkable=True),
    ],
    "&Help": [
        Spec("keys", "Keys", "F1", "keyboard-outline", needs=""),
        Spec("about", "About PolypStudio", needs=""),
    ],
}
SPECS = {spec.name: spec for specs in MENUS.values() for spec in specs if spec}

TOOLBAR = (
    ("pan", "click", "brush", "eraser", "polygon", "lasso", "cut", "island", "brush_size"),
    ("fill_holes", "smooth", "grow", "shrink", "copy_previous", "revert"),
    ("undo", "redo"),
    ("approve", "no_polyp", "unusable", "propagate"),
    ("blind", "export", "adapt", "download_sam"),
)


def make_actions(window: QWidget) -> dict[str, QAction]:
    actions = {}
    for name, spec in SPECS.items():
        action = actions[name] = QAction(spec.text, window, checkable=spec.checkable)
        action.setShortcuts([QKeySequence(key) for key in spec.keys.split()])
        action.setToolTip(f"{spec.text} ({key_names(spec)})" if spec.keys else spec.text)
        action.setIconText(spec.short or spec.text)
        if spec.icon:
            action.setIcon(icon(spec.icon))
    return actions


def key_names(spec: Spec) -> str:
    names = (
        QKeySequence(key).toString(QKeySequence.SequenceFormat.NativeText)
        for key in spec.keys.split()
    )
    return " or ".join(dict.fromkeys(name.replace("Return", "Enter") for name in names))


def add_menus(window: QMainWindow, actions: Mapping[str, QAction], recent: QMenu) -> None:
    for title, specs in MENUS.items():
        menu = window.menuBar().addMenu(title)
        for spec in specs:
            if spec is None:
                menu.addSeparator()
            elif spec.name == "recent":
                menu.addMenu(recent)
            else:
                menu.addAction(actions[spec.name])


def add_toolbar(
    window: QMainWindow, actions: Mapping[str, QAction], widgets: Mapping[str, QWidget]
) -> None:
    bar = window.addToolBar("Tools")
    bar.setMovable(False)
    bar.setIconSize(QSize(20, 20))
    bar.toggleViewAction().setVisible(False)
    for group in TOOLBAR:
        if group is not TOOLBAR[0]:
            bar.addSeparator()
        for name in group:
            if name in widgets:
                bar.addWidget(widgets[name])
                continue
            bar.addAction(actions[name])
            made = bar.widgetForAction(actions[name])
            if isinstance(made, QToolButton) and SPECS[name].short:
                made.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)


def button(action: QAction) -> QToolButton:
    made = QToolButton()
    made.setDefaultAction(action)
    made.setIconSize(QSize(18, 18))
    return made
