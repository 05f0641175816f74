"""Work that runs beside the window, on plain threads with callbacks."""
