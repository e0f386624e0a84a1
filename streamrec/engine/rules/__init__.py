"""The rules that hold for every kind of list. `ranking.pipeline` applies them.

`visibility` and `sites` say which items a list may hold at all. `boosts` reorders a list,
`grouping` cuts it to length with one item for each group, and `placement` fills reserved slots.
"""
