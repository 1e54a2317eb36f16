from tests.carriers.abi.fixtures import artifact, host, host_program, launch

__all__ = ["artifact", "host", "host_program", "launch"]
