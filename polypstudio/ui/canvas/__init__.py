"""The picture, and what floats over it."""
