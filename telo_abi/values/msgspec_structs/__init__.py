"""msgspec's structs. Imported only once one is in hand."""
