"""The one line that says what to do next."""

from typing import NamedTuple

from polypengine.inference.prediction import analysed_stage
from polypengine.review.findings import Finding
from polypstudio.formatting import counted
from polypstudio.project.automatic import is_automatic
from polypstudio.workspace.findings.review import FindingReview
from polypstudio.workspace.opened import OpenRecording
from polypstudio.workspace.outlining.commands import SheetCommands
from polypstudio.workspace.selection import Selection
from polypstudio.workspace.state import WorkspaceState
from polypstudio.workspace.study.adjudication import Showing
from polypstudio.workspace.study.study import Study


class Advice(NamedTuple):
    """What to do next, and the button that does it, if one can."""

    text: str
    button: str = ""
    action: str = ""
    """The name of the menus' entry that the button runs."""
    lesion: str | None = None
    """The lesion that the button selects first."""


class NextStep:
    """What the user is in the middle of comes first, and then what the recording still needs."""

    def __init__(
        self,
        state: WorkspaceState,
        selection: Selection,
        sheets: SheetCommands,
        findings: FindingReview,
        study: Study,
    ) -> None:
        self._state, self._selection = state, selection
        self._sheets, self._findings, self._study = sheets, findings, study

    def advice(self, tool: str = "pan") -> Advice:
        """``tool`` names the one in hand."""
        opened, current = self._state.opened, self._state.current
        if opened is None:
            return Advice("Open a recording, or drop one here.", "Open…", "open")
        if current is None and not opened.project.recordings():
            text = "This project is empty. Drop recordings here, or add them."
            return Advice(text, "Add recordings…", "add")
        if self._state.on_worklist:
            return self._on_worklist()
        if current is None:
            return Advice("Choose a recording from the list.")
        if opened.project.read_only:
            return Advice("Space plays. To make changes, save a copy.", "Save a copy…", "save_as")
        return (
            self._in_study()
            or self._under_way(tool)
            or self._still_to_check(current)
            or self._findings_to_judge()
            or self._lesion_to_check(current)
            or self._analysis()
            or self._what_remains(current)
        )

    def _on_worklist(self) -> Advice:
        live, sighted = self._study.worklist, self._state.reader.sees_model
        procedures = live.table.procedures if live.table else []
        rows = [row for one in procedures for row in one.recordings] * sighted
        known = [(row, live.statuses[row.uuid]) for row in rows if row.uuid in live.statuses]
        if self._study.is_limited:
            return Advice("J goes to the next frame to read.", "Next frame", "next_finding")
        if waiting := sum(status.waiting for _, status in known):
            text = f"The model has {counted(waiting, 'finding')} for you to judge."
            return Advice(text, "Next finding", "next_finding")
        if procedures and sighted and all(one.row.done for one in procedures):
            return Advice("Every procedure is done.", "Write the results…", "results")
        is_queued = self._state.require_project().project.setting("analyse_all") == "1"
        if not is_queued and any(status.analysed < row.frame_count for row, status in known):
            text = "Let the model look for polyps in all recordings."
            return Advice(text, "Analyse all", "analyse_all")
        return Advice("Choose a procedure and press Enter. Tick Done when you have finished it.")

    def _in_study(self) -> Advice | None:
        adjudication = self._study.adjudication
        if adjudication.current is not None and adjudication.stage == Showing.COMPARING:
            return Advice(f"{adjudication.current.question}. Choose below, or press J to skip it.")
        if adjudication.current is not None:
            return Advice("Draw the outline and press Enter. Esc shows both readings again.")
        if self._study.is_limited:
            text = "Press B, paint any polyp and press Enter, or press N if there is none."
            return Advice(text, "Next assigned frame", "next_finding")
        return None

    def _under_way(self, tool: str) -> Advice | None:
        sheet, stretch = self._sheets.sheet, self._selection.stretch
        if sheet is not None and self._sheets.showing:
            return Advice(f"{sheet.contents.advice} Enter approves the page.")
        if sheet is not None and sheet.correcting is not None:
            text = "Correct the outline. Enter keeps it and goes back, and Esc only goes back."
            return Advice(text, "Back to the sheet", "sheet")
        sighted = self._state.reader.sees_model
        if stretch is not None:
            return Advice(
                f"Selected: {counted(len(stretch), 'frame')}. "
                + "Enter shows the stretch on a sheet. " * sighted
                + "N says “no polyp”, U says “unusable”, and Esc clears the selection."
            )
        if tool != "pan":
            text = "Outline the polyp, then press Enter. V puts the tool down."
            if tool == "click" and self._state.service.sam_folder is None:
                better = "Clicks work better with SAM, a second model."
                return Advice(f"{text} {better}", "Get SAM", "download_sam")
            return Advice(text)
        if not sighted:
            return Advice("Blind mode: press B and paint any polyp, or press N if there is none.")
        return None

    def _still_to_check(self, current: OpenRecording) -> Advice | None:
        """Unrelated pictures are checked one by one, which leaves nothing for their findings."""
        checked = current.policy.checked
        if not current.row.stills:
            return None
        if checked.all():
            return self._what_remains(current)
        if not checked[self._state.playback.index]:
            return Advice("Enter approves this picture, N says “no polyp”, and B corrects it.")
        left = counted(int((~checked).sum()), "picture")
        return Advice(f"{left} left to check. Right and Left go from one to the next.")

    def _findings_to_judge(self) -> Advice | None:
        in_view = [one for one in self._findings.in_view() if isinstance(one.span, Finding)]
        if len(in_view) > 1:
            chosen = counted(len(in_view), "finding")
            return Advice(f"Y accepts the {chosen} that you chose, and Del rejects them.")
        if in_view:
            return Advice(
                "Is this a lesion? Y accepts it, and Del rejects it. Z plays it in a loop."
            )
        if waiting := len(self._findings.waiting()):
            text = (
                f"The model has {counted(waiting, 'finding')} for you to judge. J plays the next."
            )
            return Advice(text, "Next finding", "next_finding")
        return None

    def _lesion_to_check(self, current: OpenRecording) -> Advice | None:
        """Checking only some of a lesion's frames is a fair choice, so it stops nothing else."""
        for file in self._state.require_procedure().starting_with(current):
            for lesion in file.overview.lesions.values():
                frames, checked = file.showing(lesion.uuid), file.policy.checked
                is_here = file is current and frames[self._state.playback.index]
                begun = (frames & checked).any()
                if (left := int((frames & ~checked).sum())) and (is_here or not begun):
                    count = counted(left, "frame") + f" in {file.row.name}" * (file is not current)
                    text = f"{lesion.name} has {count} left to check, on its sheet."
                    return Advice(text, f"Check {lesion.name}", "sheet", lesion.uuid)
        return None

    def _analysis(self) -> Advice | None:
        files = self._state.require_procedure().readable
        stage = analysed_stage(self._state.model.mode)
        if all((file.analysed.cache.stages >= stage).all() for file in files):
            return None
        if self._state.playback.status.failed:
            return Advice("The model has stopped. You can still press B and paint a polyp.")
        return Advice("The model is still looking for polyps. Meanwhile, Space plays.")

    def _what_remains(self, current: OpenRecording) -> Advice:
        policies = [file.policy for file in self._state.require_procedure().files]
        if all(policy.checked.all() for policy in policies):
            return Advice("Every frame is checked. Ctrl+E exports your work.", "Export…", "export")
        text = "No finding is waiting. Space plays; if you see a missed lesion, Shift+I marks it."
        if not is_automatic(current.project) and not self._study.worklist.is_done():
            return Advice(text, "This procedure is done", "done")
        if any(policy.exported().any() for policy in policies):
            return Advice(f"{text} Ctrl+E exports your work.", "Export…", "export")
        return Advice(text)
