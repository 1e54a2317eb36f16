"""Everything that changes the process or the interpreter. No other package may."""
