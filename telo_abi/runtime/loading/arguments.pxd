cimport cython

cdef class Composed:
    cdef object _first, _then

cdef class KeywordCall:
    cdef object _function
    cdef dict _by_key
    cdef tuple _required
    cdef bint _takes_any

    @cython.locals(keywords=dict, how=tuple)
    cdef dict _keywords(self, args)
