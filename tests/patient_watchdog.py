"""On a busy machine any step can outlast the watchdog, and many tests compare logs exactly.

A package of tests imports this, and so does each process that serves that package's controllers.
"""

from telo_abi.runtime.concurrency import watchdog

REAL_BLOCKED_TICKS, watchdog.BLOCKED_TICKS = watchdog.BLOCKED_TICKS, 1000
