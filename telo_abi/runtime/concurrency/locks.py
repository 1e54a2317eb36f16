"""The innermost lock. docs/contributing/threads.md gives the order of the others."""

import threading

# Makes one small change of state atomic, such as settling a waiter or tripping a token, so that it
# happens once. Nothing waits, calls back or takes another lock under it. It is reentrant because
# the collector may run an author's finaliser at any allocation.
STATE = threading.RLock()
