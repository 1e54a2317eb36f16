from telo_abi.runtime.dispatch.instances cimport Instance

cdef class Session:
    cdef public object id, cancellations, channels, shared, run
    cdef public bint closing
    cdef public dict controllers, instances, failed_creations, early_thresholds, runs, unclaimed, pools
    cdef dict _handles
    cdef object _numbers

    cpdef Instance instance(self, id)
