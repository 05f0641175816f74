"""A whole study: its worklist, tables, splits, second reading and results."""
