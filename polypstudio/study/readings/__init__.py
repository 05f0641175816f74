"""A second reader: their project, the agreement with the first, and adjudication."""
