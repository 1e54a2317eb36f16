cdef class Waiter:
    cdef public bint done
    cdef public object value, error
    cdef object _wake

    cpdef bint settle(self, value=*, error=*) except -1
