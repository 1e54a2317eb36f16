"""From a source to a description of each controller."""
