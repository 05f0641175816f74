"""The check that a person makes of the blanking before a de-identified export."""
