cdef class HandleGuard:
    cdef public bint closed
    cdef list _senders
    cdef object _emptied

    cpdef bint enter(self) except -1
    cpdef leave(self)
