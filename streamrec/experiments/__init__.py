"""Judging an experiment from its sums: intervals, the check of the split, and a verdict."""
