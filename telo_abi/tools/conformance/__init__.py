"""Runs upstream's conformance vectors against this package."""
