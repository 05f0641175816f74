"""A whole study in the workspace: its worklist, its second reading and its results."""
