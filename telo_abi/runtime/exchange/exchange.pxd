cimport cython

from telo_abi.runtime.concurrency.waiting cimport Waiter

cdef Py_ssize_t _SURELY_FITS

cdef class Pending(Waiter):
    cdef public object message, session, on_reply, on_abandoned, live_values, read_as
    cdef public bint expects_streams

cdef class Exchange:
    cdef public object link, cause
    cdef public bint extended
    cdef public dict pending
    cdef object _ids, _on_terminated, _queue, _request, _live_values_in
    cdef bint _has_sender

    cpdef send_request(self, Pending pending, bytes payload)
    cpdef send_answer(self, object id, object type, object session, bytes payload)
    @cython.locals(pending=Pending)
    cpdef respond(self, object id, object type, object session, bytes payload)
