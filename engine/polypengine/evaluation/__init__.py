"""Scoring a model against labelled sets."""
