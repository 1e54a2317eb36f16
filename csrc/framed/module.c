/* telo_abi.carriers._framed: how the framed host ends, and its queue of answers. */
#include "answers.h"

#include <errno.h>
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

static const int STOP_SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};
static int supervisor;
static pid_t survivor;

static void tell_supervisor(int number) {
    static const char line[] = "signalled\n";
    int error = errno;
    if (getpid() == survivor) {
        send(supervisor, line, sizeof line - 1, MSG_DONTWAIT);
    } else {
        /* A forked child is the controller's own process. */
        signal(number, SIG_DFL);
        raise(number);
    }
    errno = error;
}

/* Not SIG_IGN, which the programs that a controller starts would inherit. */
static PyObject *survive_signals(PyObject *Py_UNUSED(module), PyObject *args) {
    struct sigaction action = {.sa_handler = tell_supervisor, .sa_flags = SA_RESTART | SA_ONSTACK};
    if (!PyArg_ParseTuple(args, "i", &supervisor)) return NULL;
    survivor = getpid();
    for (size_t i = 0; i < Py_ARRAY_LENGTH(STOP_SIGNALS); i++) sigaction(STOP_SIGNALS[i], &action, NULL);
    Py_RETURN_NONE;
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

static PyMethodDef functions[] = {
    {"fill_standard_streams", fill_standard_streams, METH_NOARGS, NULL},
    {"watch", watch, METH_VARARGS, NULL},
    {"catch_signals", catch_signals, METH_NOARGS, NULL},
    {"survive_signals", survive_signals, METH_VARARGS, NULL},
    {"signal_received", signal_received, METH_NOARGS, NULL},
    {"begin_ending", begin, METH_NOARGS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__framed(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "telo_abi.carriers._framed", .m_size = -1,
                                     .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &AnswersType) < 0) Py_CLEAR(module);
#ifdef Py_GIL_DISABLED
    if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
