"""MAST: the mixture-attention Siamese transformer."""
