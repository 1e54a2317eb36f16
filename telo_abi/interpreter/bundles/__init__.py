"""Opening a bundle: its settings, its packages and its programs. `tools/bundle` makes one."""
