"""Effects and their inverses (§5.4)."""
