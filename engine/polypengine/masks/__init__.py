"""Reading, writing and drawing masks. No torch."""
