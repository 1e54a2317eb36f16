"""A pool of processes, or of Ray actors, behind one resource. It is a kernel to each of them."""
