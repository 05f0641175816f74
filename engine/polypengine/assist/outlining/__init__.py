"""Outlines a lesion through its passage, learning from its checked frames. No torch."""
