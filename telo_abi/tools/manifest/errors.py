"""Why a manifest could not be derived."""


class ManifestError(Exception):
    """Its text names the cause, and what to do."""
