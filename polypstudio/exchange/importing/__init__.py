"""Importing masks: what they are, which frames they are for, and what the user must settle."""
