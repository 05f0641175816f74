"""Help with drawing: clicks, boxes and propagation."""
