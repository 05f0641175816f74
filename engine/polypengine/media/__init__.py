"""Exact frames from video, DICOM and image folders, and the field of view. No torch."""
