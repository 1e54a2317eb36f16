"""From type hints to JSON Schema, for manifests and for the tools of a language model."""
