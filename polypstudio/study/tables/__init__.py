"""Reads patient codes and pathology from a spreadsheet."""
