cdef class Activity:
    cdef public list shards
    cdef public dict abandoned, exempt
    cdef public bint closed, watched
    cdef public object reason
    cdef object _later, _warn
    cdef list _watchers
    cdef bint _ended
    cdef long _stops
