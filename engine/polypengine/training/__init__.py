"""Training: augmented pairs, objectives and the loop."""
