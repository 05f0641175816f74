"""The figures of a whole study, and its report."""
