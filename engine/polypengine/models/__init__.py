"""The model file: its header, and saving and loading its weights."""
