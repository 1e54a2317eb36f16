"""Telo's standard abstract kinds, as interfaces. They use the public API alone, as yours would."""

__all__ = ["ai", "cache", "codec", "embedding", "kv_store", "sql", "vector_store"]
