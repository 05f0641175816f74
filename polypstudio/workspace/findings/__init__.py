"""Judging findings, repairing them, and comparing them by how they look."""
