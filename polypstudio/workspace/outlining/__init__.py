"""Outlining a lesion through its passage, and checking the result on the sheet."""
