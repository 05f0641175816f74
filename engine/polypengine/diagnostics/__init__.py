"""Checks that the model works on this computer, and how fast. They use no patient data."""
