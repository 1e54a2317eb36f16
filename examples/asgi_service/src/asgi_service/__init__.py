"""A Starlette application, served as a Telo service."""
