/* telo_abi.carriers._framed: what the framed carrier cannot do in Python. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "../kernel/ending.h"

static int stacks_signal;

static void say_overdue(void) {
    ending_say(STDERR_FILENO, "telo-py host: did not stop in time; native code may be holding Python's GIL\n");
    raise(stacks_signal);
}

static PyObject *watch(PyObject *Py_UNUSED(module), PyObject *args) {
    int fd;
    double seconds;
    if (!PyArg_ParseTuple(args, "idi", &fd, &seconds, &stacks_signal)) return NULL;
    return ending_watch(fd, seconds, say_overdue) ? Py_NewRef(Py_None) : PyErr_SetFromErrno(PyExc_OSError);
}

#define PROCEDURE(name) \
    static PyObject *name(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) { \
        ending_##name(); \
        Py_RETURN_NONE; \
    }
PROCEDURE(fill_standard_streams)
PROCEDURE(catch_signals)
PROCEDURE(begin)

static PyObject *signal_received(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return Py_BuildValue("z", ending_signal());
}

/* 0, an errno, or -1 at the end of the stream. */
static int receive_all(int fd, char *into, size_t left) {
    while (left) {
        ssize_t got = recv(fd, into, left, MSG_WAITALL);
        if (got > 0) into += got, left -= (size_t)got;
        else if (got == 0) return -1;
        else if (errno == EAGAIN) poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1);
        else if (errno != EINTR) return errno;
    }
    return 0;
}

static PyObject *receive_rest(PyObject *Py_UNUSED(module), PyObject *args) {
    int fd, outcome;
    Py_buffer start;
    Py_ssize_t missing;
    if (!PyArg_ParseTuple(args, "iy*n", &fd, &start, &missing)) return NULL;
    Py_ssize_t held = start.len;
    PyObject *whole = missing > 0 ? PyBytes_FromStringAndSize(NULL, held + missing)
                                  : PyErr_Format(PyExc_ValueError, "nothing is missing");
    if (whole) memcpy(PyBytes_AS_STRING(whole), start.buf, (size_t)held);
    PyBuffer_Release(&start);
    if (!whole) return NULL;
    Py_BEGIN_ALLOW_THREADS
    outcome = receive_all(fd, PyBytes_AS_STRING(whole) + held, (size_t)missing);
    Py_END_ALLOW_THREADS
    if (outcome == 0) return whole;
    Py_DECREF(whole);
    errno = outcome;
    return outcome < 0 ? Py_NewRef(Py_None) : PyErr_SetFromErrno(PyExc_OSError);
}

static PyMethodDef functions[] = {
    {"fill_standard_streams", fill_standard_streams, METH_NOARGS, NULL},
    {"watch", watch, METH_VARARGS, NULL},
    {"catch_signals", catch_signals, METH_NOARGS, NULL},
    {"signal_received", signal_received, METH_NOARGS, NULL},
    {"begin_ending", begin, METH_NOARGS, NULL},
    {"receive_rest", receive_rest, METH_VARARGS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__framed(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "telo_abi.carriers._framed", .m_size = -1,
                                     .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
