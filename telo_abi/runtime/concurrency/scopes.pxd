from telo_abi.runtime.concurrency.activity cimport Activity

cdef class Scope

cdef class Owner:
    cdef public object label, scheduler, cancellations, observer, calls, urgent, lasting, streams
    cdef public Activity activity
    cdef public dict parts, signalled
    cdef public Scope root
    cdef public Py_ssize_t waiting_bytes, max_waiting_bytes

cdef class Scope:
    cdef public Owner owner
    cdef public Scope parent
    cdef public dict context
    cdef public bint dead, is_root, lazy, owns_streams
    cdef public object suspension, cancelled_because, verdict, affinity
    cdef object _token
    cdef list _endings
    cdef long _keepers

    cdef _set_up_scope(self, Owner owner, dict context, Scope parent)
    cpdef end(self)
