/* Records from their keys and their columns, which is how a kernel may send a long list of rows. */
#include "codec.h"

PyObject *blank_record(PyObject *keys) {
    PyObject *blank = PyList_CheckExact(keys) && PyList_GET_SIZE(keys) ? PyDict_New() : NULL;
    for (Py_ssize_t i = 0; blank && i < PyList_GET_SIZE(keys); i++) {
        PyObject *key = PyList_GET_ITEM(keys, i);
        if (!PyUnicode_CheckExact(key) || PyUnicode_CompareWithASCIIString(key, "$telo") == 0 ||
            PyDict_SetItem(blank, key, Py_None) < 0 || PyDict_GET_SIZE(blank) <= i)
            Py_CLEAR(blank);
    }
    return blank;
}

/* Their one length, or -1. */
static Py_ssize_t length_of(PyObject *columns) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(columns); i++) {
        PyObject *column = PyList_GET_ITEM(columns, i);
        if (!PyList_CheckExact(column) || Py_SIZE(column) != Py_SIZE(PyList_GET_ITEM(columns, 0))) return -1;
    }
    return Py_SIZE(PyList_GET_ITEM(columns, 0));
}

PyObject *records_from(PyObject *keys, PyObject *columns) {
    Py_ssize_t width = PyList_GET_SIZE(keys), length = PyList_GET_SIZE(columns) == width ? length_of(columns) : -1;
    /* A copy of it has its keys in place already. */
    PyObject *blank = length < 0 ? NULL : blank_record(keys), *records = blank ? PyList_New(length) : NULL;
    for (Py_ssize_t row = 0; records && row < length; row++) {
        PyObject *record = PyDict_Copy(blank);
        for (Py_ssize_t i = 0; record && i < width; i++) {
            PyObject *cell = PyList_GET_ITEM(PyList_GET_ITEM(columns, i), row);
            if (cell != Py_None && PyDict_SetItem(record, PyList_GET_ITEM(keys, i), cell) < 0) Py_CLEAR(record);
        }
        if (record) PyList_SET_ITEM(records, row, record);
        else Py_CLEAR(records);
    }
    Py_XDECREF(blank);
    return records;
}
