"""Undoable commands. Each reads the project and returns a `Change`; `History` applies it."""
