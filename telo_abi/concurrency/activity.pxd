cdef class Activity:
    cdef public dict running, abandoned, exempt
    cdef public bint closed, watched
    cdef public object reason
    cdef object _later, _warn
    cdef list _watchers
    cdef bint _ended
    cdef long _stops
