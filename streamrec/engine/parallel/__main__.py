"""The entry point of a spawned worker."""

import sys

from streamrec.engine.parallel.pool import work
from streamrec.garbage import tune_collector

tune_collector()
work(*map(int, sys.argv[1:]))
