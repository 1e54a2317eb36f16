from hypothesis import HealthCheck, settings

# These need more than Python and a C compiler. Each has a target of its own, which names it.
collect_ignore = [
    "protocol/upstream",
    "tools/wheels",
    "carriers/toolchains",
    "authoring/libraries",
    "tools/projects",
    "tools/platforms",
    "tools/workflow",
    "runtime/stopping",
    "replicas/cluster",
]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
