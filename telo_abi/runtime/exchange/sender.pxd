cimport cython

from telo_abi.runtime.exchange.exchange cimport Exchange, Pending
from telo_abi.runtime.exchange.handle_guard cimport HandleGuard

cdef class Sender:
    cdef public HandleGuard guard
    cdef public object owner
    cdef Exchange _exchange
    cdef object _session, _id, _lower

    cdef _message(self, object type)
    cpdef bytes _encode(self, message, dict body, lower)
    cpdef _send(self, Pending pending, bytes payload)
    @cython.locals(pending=Pending)
    cpdef Pending post(self, object type, dict body)
    @cython.locals(pending=Pending)
    cpdef ask(self, object type, dict body)
    @cython.locals(reply=dict)
    cpdef _unpack(self, Pending pending)
