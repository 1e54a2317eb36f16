"""The kernel's end of the protocol, for whatever in this package has to play a kernel."""
