/* Records under other keys, for a library that converts them faster than Python could rename them. */
#include "codec.h"

static bool add_renamed(PyObject *renamed, PyObject *plan, PyObject *key, PyObject *value) {
    PyObject *step = PyDict_GetItemWithError(plan, key);
    if (!step) return !PyErr_Occurred() && PyDict_SetItem(renamed, key, value) == 0;
    if (!PyTuple_CheckExact(step) || PyTuple_GET_SIZE(step) != 2)
        return PyErr_Format(PyExc_TypeError, "a plan gives a name and a flag for each key");
    double number = PyTuple_GET_ITEM(step, 1) == Py_True && PyFloat_CheckExact(value) ? PyFloat_AS_DOUBLE(value) : NAN;
    value = is_exact_integer(number) ? PyLong_FromDouble(number) : Py_NewRef(value);
    bool ok = value && PyDict_SetItem(renamed, PyTuple_GET_ITEM(step, 0), value) == 0;
    Py_XDECREF(value);
    return ok;
}

static PyObject *rename_record(PyObject *plan, PyObject *record) {
    if (!PyDict_CheckExact(record)) return Py_NewRef(record);
    PyObject *renamed = PyDict_New(), *key, *value;
    Py_BEGIN_CRITICAL_SECTION(record);
    for (Py_ssize_t position = 0; renamed && PyDict_Next(record, &position, &key, &value);) {
        /* Hashing a key may run code that changes the record. */
        Py_INCREF(key), Py_INCREF(value);
        if (!add_renamed(renamed, plan, key, value)) Py_CLEAR(renamed);
        Py_DECREF(key);
        Py_DECREF(value);
    }
    Py_END_CRITICAL_SECTION();
    return renamed;
}

PyObject *rename_records(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (count != 2 || !PyDict_CheckExact(args[0]))
        return PyErr_Format(PyExc_TypeError, "rename takes a plan, and a record or a list of them");
    if (!PyList_CheckExact(args[1])) return rename_record(args[0], args[1]);
    PyObject *records = PyList_GetSlice(args[1], 0, PY_SSIZE_T_MAX);
    for (Py_ssize_t i = 0; records && i < PyList_GET_SIZE(records); i++) {
        PyObject *renamed = rename_record(args[0], PyList_GET_ITEM(records, i));
        if (!renamed || PyList_SetItem(records, i, renamed) < 0) Py_CLEAR(records);
    }
    return records;
}
