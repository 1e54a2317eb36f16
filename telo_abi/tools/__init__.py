"""The command line and what it builds. None of it is imported inside a kernel."""
