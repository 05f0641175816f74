"""Adapting a model to one hospital's recordings, and judging the result."""
