cimport cython

from telo_abi.dispatch.calls cimport Call, Calls
from telo_abi.dispatch.instances cimport Instance

@cython.locals(calls=Calls, instance=Instance)
cpdef invoke(Call call, dict body, lent)
@cython.locals(instance=Instance)
cpdef call_function(Call call, dict body, lent)
cpdef _start(Call call, entry, argument, lent)
cdef _run_on_loan(Call call, entry, argument, loan)
