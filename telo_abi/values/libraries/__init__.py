"""Other libraries' types. Each module here is imported only once one of its types is in hand."""
