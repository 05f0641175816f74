"""Finds where text is burnt into frames. What it says is never decoded."""
