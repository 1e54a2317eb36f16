"""Everything that changes a host's process or interpreter. No other package may."""
