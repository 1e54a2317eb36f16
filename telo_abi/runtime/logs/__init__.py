"""Log records to the kernel, and from it to sinks (§5.3, §9.1)."""
