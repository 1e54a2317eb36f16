cimport cython

from telo_abi.runtime.dispatch.calls cimport Call
from telo_abi.runtime.dispatch.instances cimport Instance

cdef Py_ssize_t MAX_INVOCATIONS, _WELL_FILLED
cdef dict LOOP_THREADS

@cython.locals(instance=Instance)
cpdef invoke(Call call, dict body, lent)
@cython.locals(instance=Instance)
cpdef call_function(Call call, dict body, lent)
@cython.locals(instance=Instance)
cpdef method(Call call, dict body, lent)
cdef _invoke(Call call, Instance instance, str name, argument, lent)
cdef _start_now(Call call, entry, argument, lent)
cdef _run_on_loan(Call call, entry, argument, loan)
cdef bint _admit(Call call, Instance instance) except -1
