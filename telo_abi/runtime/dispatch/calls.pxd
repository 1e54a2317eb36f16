cimport cython

from telo_abi.runtime.concurrency.scopes cimport Owner
from telo_abi.runtime.concurrency.work cimport Work
from telo_abi.runtime.dispatch.sessions cimport Session
from telo_abi.runtime.exchange.exchange cimport Exchange

cdef Py_ssize_t SURELY_FITS

cdef class Route:
    cdef public object message, decode, encode, member
    cdef public tuple within
    cdef public bint may_have_streams

cdef class Calls:
    cdef public Exchange exchange
    cdef list _shards
    cdef public set not_invocations

    @cython.locals(shards=list)
    cpdef dict table_for(self, id)

cdef class Call(Work):
    cdef public Calls calls
    cdef public dict table
    cdef public Route route
    cdef public Session session
    cdef public object id, convert_result, on_failure
    cdef public bint cancellable, needs_admission, is_invocation
    cdef public double arrived
    cdef public Py_ssize_t size
    cdef public object incoming
    cdef object _outgoing
    cdef bint _counted_as_queued
    cdef list _withdrawals

    cpdef set_up(self, Calls calls, id, Route route, Session session, Owner owner)
    cpdef bint admit(self, Owner owner) except -1
    cpdef mark_started(self)
    @cython.locals(state=dict, signalled=dict)
    cdef bint _is_signalled(self) except -1
    cpdef bint is_cancelled(self) except -1
    @cython.locals(owner=Owner)
    cpdef begin(self)
    cpdef awaited(self)
    @cython.locals(route=Route, payload=bytes, is_extended=bint)
    cpdef succeed(self, result)
    cpdef fail(self, error)
    @cython.locals(calls=Calls)
    cdef _answering(self, code)
    cpdef report(self, outcome)
