"""pydantic's models. Imported only once one is in hand."""
