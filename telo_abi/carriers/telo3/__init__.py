"""A small generation 6 kernel that serves the slots of generation 3."""
