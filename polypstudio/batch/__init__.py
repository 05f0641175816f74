"""Segmenting whole archives, on this computer or on a Ray cluster."""
