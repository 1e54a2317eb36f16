from telo_abi.runtime.concurrency.scopes cimport Owner

cdef class Instance(Owner):
    cdef public object handle, id, carrier, shared, creation, client, effects, chains, log
    cdef public object standard, sink, teardown_priority
    cdef public dict regions, entries
    cdef public bint is_limited
    # For `object`, which is replaced while other threads read it.
    cdef dict __dict__
