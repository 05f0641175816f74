"""DICOM. Only the pixels, their shape and their times are read, never a patient's fields."""
