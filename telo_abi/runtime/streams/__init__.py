"""Streams, and the channels that carry them (§8)."""
