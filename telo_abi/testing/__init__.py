"""The development kernel."""
