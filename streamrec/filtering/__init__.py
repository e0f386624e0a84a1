"""Filters on the catalog's fields, written as SQL conditions.

`parser` turns the text into `terms`, which are plain data. `matching` tests items against a term,
and `selections` keeps each term's result as a bitmap that follows the catalog.
"""
