"""Keeping a project's environment and bundles in step with its source while it is edited."""
