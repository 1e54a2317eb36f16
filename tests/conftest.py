import os

# These read upstream's vectors, which the project does not hold: see `make conformance`.
collect_ignore = [] if os.environ.get("TELO_VECTORS") else ["upstream"]
