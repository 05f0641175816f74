"""Outlining a lesion through its passage."""
