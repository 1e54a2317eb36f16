"""Bundles: the folders that a kernel loads."""
