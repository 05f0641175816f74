"""Published data sets, opened as recordings with their masks."""
