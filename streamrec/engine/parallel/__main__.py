"""The entry point of a spawned worker."""

import gc
import sys

from streamrec.engine.parallel.pool import work

# As in the service: parsed records are many, and hold no cycles.
gc.freeze()
gc.set_threshold(100_000)
work(*map(int, sys.argv[1:]))
