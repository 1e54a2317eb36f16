"""The message table, envelopes and framing: no I/O, no threads."""
