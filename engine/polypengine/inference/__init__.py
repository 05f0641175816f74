"""Running a model over frames."""
