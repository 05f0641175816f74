"""What is open and selected, and every rule of reviewing it. Nothing here imports Qt."""
