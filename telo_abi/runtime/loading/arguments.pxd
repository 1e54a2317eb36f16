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

cdef object _NO_DEFAULT

cdef class MethodArguments:
    cdef list _arguments

    @cython.locals(loaded=list, position=Py_ssize_t, argument=tuple)
    cpdef list run(self, dict body)

cdef class PositionalCall:
    cdef object _function

cdef class MethodResult:
    cdef object _dump, _refusal
