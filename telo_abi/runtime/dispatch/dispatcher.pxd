cimport cython

from telo_abi.runtime.concurrency.scopes cimport Owner
from telo_abi.runtime.dispatch.calls cimport Call, Calls, Route
from telo_abi.runtime.dispatch.sessions cimport Session
from telo_abi.runtime.exchange.exchange cimport Exchange

cdef Py_ssize_t SURELY_FITS
cdef dict _ROUTES, _EXTENDED_ROUTES
cdef Route _INVOKE, _METHOD

cdef class Dispatcher:
    cdef public Exchange exchange
    cdef public object scheduler, state, on_call
    cdef public dict sessions
    cdef public Calls calls
    cdef Owner _owner
    cdef object _start_thread, _shutdown
    cdef object __weakref__

    @cython.locals(calls=Calls, call=Call, route=Route, within=Session, exchange=Exchange, may_forward=bint)
    cpdef request(self, object id, object type, object session, bytes payload, object lent)
