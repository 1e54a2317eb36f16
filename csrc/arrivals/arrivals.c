/* telo_abi.runtime.concurrency._arrivals: lets the event loop watch for work without the GIL, and without sleeping.
 *
 * Waking a thread takes longer than a call does, and a thread that waits for the GIL makes each release of it a system
 * call. So while work is arriving densely, the loop waits here for a burst to begin and to end. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <sched.h>
#include <stdatomic.h>
#include <time.h>

/* The longest that a burst is left to grow. */
#define LONGEST_BURST_NS 400000

typedef struct {
    PyObject_HEAD
    atomic_ulong count;
} Arrivals;

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static PyObject *note(PyObject *self, PyObject *Py_UNUSED(unused)) {
    atomic_fetch_add_explicit(&((Arrivals *)self)->count, 1, memory_order_relaxed);
    Py_RETURN_NONE;
}

static PyObject *wait_out_burst(PyObject *self, PyObject *args) {
    long long patience, gap;
    if (!PyArg_ParseTuple(args, "LL", &patience, &gap)) return NULL;
    atomic_ulong *count = &((Arrivals *)self)->count;
    unsigned long seen = *count, latest;
    int64_t time = now(), until = time + patience, last = time + LONGEST_BURST_NS;
    Py_BEGIN_ALLOW_THREADS
    while ((time = now()) < until && time < last) {
        if ((latest = *count) != seen) seen = latest, until = time + gap;
        sched_yield();
    }
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"note", note, METH_NOARGS, NULL},
    {"wait_out_burst", wait_out_burst, METH_VARARGS, NULL},
    {0},
};

static PyTypeObject ArrivalsType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "telo_abi.runtime.concurrency._arrivals.Arrivals",
    .tp_basicsize = sizeof(Arrivals),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = PyType_GenericNew,
    .tp_methods = methods,
};

PyMODINIT_FUNC PyInit__arrivals(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "telo_abi.runtime.concurrency._arrivals", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &ArrivalsType) < 0) Py_CLEAR(module);
#ifdef Py_GIL_DISABLED
    if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
