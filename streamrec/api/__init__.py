"""The Python API: the service's engine in your own process, with no Kafka."""

from streamrec.api.functions import evaluate, register
from streamrec.api.recommender import Recommender
from streamrec.datasets import Columns

__all__ = ["Columns", "Recommender", "evaluate", "register"]
