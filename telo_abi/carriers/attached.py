"""What `attach_1` has brought into this process, for the ABI carrier to serve."""

# The SOURCE of each attached bundle.
SOURCES: dict[str, str] = {}
# Whether the host started the interpreter.
is_guest = False
