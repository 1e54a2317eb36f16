/* Whole doubles as ints, throughout a decoded value. */
#include "codec.h"

/* Gives a new int for a whole double. Otherwise it notes a container in `waiting`, and gives NULL. */
static inline PyObject *visit(PyObject *item, PyObject *waiting, bool *ok) {
    if (PyList_CheckExact(item) || PyDict_CheckExact(item)) *ok = PyList_Append(waiting, item) == 0;
    if (!PyFloat_CheckExact(item)) return NULL;
    double number = PyFloat_AS_DOUBLE(item);
    if (!is_exact_integer(number)) return NULL;
    PyObject *integer = PyLong_FromLongLong((long long)number);
    *ok = integer != NULL;
    return integer;
}

PyObject *whole_numbers(PyObject *Py_UNUSED(module), PyObject *value) {
    PyObject *waiting = PyList_New(0), *key, *item, *integer;
    bool ok = waiting != NULL;
    PyObject *result = ok ? visit(value, waiting, &ok) : NULL;
    for (Py_ssize_t next = 0; ok && next < PyList_GET_SIZE(waiting); next++) {
        PyObject *container = PyList_GET_ITEM(waiting, next);
        if (PyList_CheckExact(container)) {
            for (Py_ssize_t i = 0; ok && i < PyList_GET_SIZE(container); i++)
                if ((integer = visit(PyList_GET_ITEM(container, i), waiting, &ok))) PyList_SetItem(container, i, integer);
            continue;
        }
        for (Py_ssize_t position = 0; ok && PyDict_Next(container, &position, &key, &item);)
            if ((integer = visit(item, waiting, &ok))) {
                ok = PyDict_SetItem(container, key, integer) == 0;
                Py_DECREF(integer);
            }
    }
    Py_XDECREF(waiting);
    return !ok ? NULL : result ? result : Py_NewRef(value);
}

static bool may_hold_rounded(PyObject *value, int depth) {
    if (PyFloat_CheckExact(value)) return fabs(PyFloat_AS_DOUBLE(value)) >= 0x1p53;
    bool is_list = PyList_CheckExact(value);
    if (!is_list && !PyDict_CheckExact(value)) return false;
    bool found = depth > 32;
    PyObject *key, *item;
    for (Py_ssize_t at = 0; !found && (is_list ? at < PyList_GET_SIZE(value) : PyDict_Next(value, &at, &key, &item));)
        found = may_hold_rounded(is_list ? PyList_GET_ITEM(value, at++) : item, depth + 1);
    return found;
}

PyObject *may_be_rounded(PyObject *Py_UNUSED(module), PyObject *value) { return PyBool_FromLong(may_hold_rounded(value, 0)); }
