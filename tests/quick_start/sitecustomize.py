"""Python runs this in every process that the tests start, of which there are hundreds.

Garbage collection takes about a third of the time that it costs to import torch and Ray, and exit.
"""

import atexit
import gc

gc.set_threshold(200_000)
atexit.register(gc.freeze)
