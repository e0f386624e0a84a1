"""The one way in which a list is made, for Kafka, HTTP, Python and `export` alike.

Start at `pipeline`, which names the stages. `sources` has the candidates of each kind of list.
"""
