from tests.native.fixtures import artifact, host, host_program, launch

__all__ = ["artifact", "host", "host_program", "launch"]
