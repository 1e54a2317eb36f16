"""Why a bundle could not be made."""


class BundleError(Exception):
    """Its message gives the cause, and what to do."""
