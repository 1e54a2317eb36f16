"""Telo controllers in plain Python."""
