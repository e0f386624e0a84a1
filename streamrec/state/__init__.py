"""Arrays and data structures in shared memory.

An *id* is the text that names a user or an item, and a *number* is our dense index for it. Number
0, `NULL_NUMBER`, stands for none, so memory that was never written already says "nothing here".
"""
