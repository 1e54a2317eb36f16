"""Threads, the event loop, waiting and cancellation. Nothing here knows a message."""
