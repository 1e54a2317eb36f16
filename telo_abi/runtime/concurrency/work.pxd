cimport cython

from telo_abi.runtime.concurrency.activity cimport Activity
from telo_abi.runtime.concurrency.scopes cimport Owner, Scope

cdef object CoroutineType, Context, get_ident, _set_current

cdef class Work(Scope):
    cdef public bint started
    cdef public object variables, task, awaiting
    cdef public unsigned long thread
    cdef dict _table
    cdef bint _interruptible
    cdef object _interrupter

    cdef _set_up_work(self, Owner owner, dict context, Scope parent)
    @cython.locals(activity=Activity, table=dict)
    cpdef enlist(self, bint exempt)
    @cython.locals(shards=list, table=dict)
    cpdef enlist_as_call(self)
    @cython.locals(activity=Activity)
    cpdef bint retire(self) except -1
    cpdef begin(self)
    cpdef succeed(self, result)
    cpdef fail(self, error)
    cpdef report(self, outcome)
    cpdef awaited(self)
    cpdef run(self, function, argument)
    cdef _run_as_current(self, function, argument)
    cpdef spawn(self, function, argument)
    cpdef stop_interrupting(self)
