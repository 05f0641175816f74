"""The worklist, the adjudication bar and the dialogs of a study."""
