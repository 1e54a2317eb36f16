import os

from hypothesis import HealthCheck, settings

# These need upstream's files; `make conformance` says where they are.
collect_ignore = [] if "TELO_VECTORS" in os.environ else ["upstream"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
