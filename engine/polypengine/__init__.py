"""PolypStudio's engine: frames, the MAST model, its training and its evaluation. No Qt."""
