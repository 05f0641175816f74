"""MAST: the mixture-attention Siamese transformer, and its model file."""
