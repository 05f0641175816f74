"""The prediction cache and its limit, and the models on this computer. No torch."""
