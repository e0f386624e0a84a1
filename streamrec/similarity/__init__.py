"""Finds items like a given one, by their words, their embeddings and their users' behaviour.

`ranking` shows how a list is made, and docs/internals/similar.md why it is made so.
"""
