/* The usual case of loading a record: its class only stores its fields, and each value has its type already. */
#include "codec.h"

#define MOST_FIELDS 32

enum { KIND, FALLBACK, FIELDS };
enum { KEY, NAME, TYPE, DEFAULT };

/* A new reference to what the field holds, or NULL if only the fallback can tell. */
static inline PyObject *field_value(PyObject *field, PyObject *record, Py_ssize_t *taken) {
    PyObject *type = PyTuple_GET_ITEM(field, TYPE), *value;
#ifdef Py_GIL_DISABLED
    PyDict_GetItemRef(record, PyTuple_GET_ITEM(field, KEY), &value);
#else
    value = Py_XNewRef(PyDict_GetItemWithError(record, PyTuple_GET_ITEM(field, KEY)));
#endif
    if (!value)
        return PyTuple_GET_SIZE(field) > DEFAULT && !PyErr_Occurred() ? Py_NewRef(PyTuple_GET_ITEM(field, DEFAULT)) : NULL;
    ++*taken;
    if (type == Py_None || type == (PyObject *)Py_TYPE(value)) return value;
    double number = type == (PyObject *)&PyLong_Type && PyFloat_CheckExact(value) ? PyFloat_AS_DOUBLE(value) : NAN;
    Py_DECREF(value);
    return is_exact_integer(number) ? PyLong_FromDouble(number) : NULL;
}

static PyObject *load(PyObject *plan, PyObject *const *args, Py_ssize_t count) {
    PyObject *fields = PyTuple_GET_ITEM(plan, FIELDS), *values[MOST_FIELDS], *made = NULL;
    Py_ssize_t size = PyTuple_GET_SIZE(fields), found = 0, taken = 0;
    bool is_record = count && PyDict_CheckExact(args[0]);
    while (is_record && found < size && (values[found] = field_value(PyTuple_GET_ITEM(fields, found), args[0], &taken)))
        found++;
    /* A key that was not taken may be the other name of a field that seemed absent. */
    bool is_plain = is_record && found == size && (taken == size || taken == PyDict_GET_SIZE(args[0]));
    if (is_plain) {
        PyObject *nothing = PyTuple_New(0);
        made = nothing ? PyBaseObject_Type.tp_new((PyTypeObject *)PyTuple_GET_ITEM(plan, KIND), nothing, NULL) : NULL;
        Py_XDECREF(nothing);
    }
    for (Py_ssize_t i = 0; i < found; i++) {
        if (made && PyObject_SetAttr(made, PyTuple_GET_ITEM(PyTuple_GET_ITEM(fields, i), NAME), values[i]) < 0)
            Py_CLEAR(made);
        Py_DECREF(values[i]);
    }
    if (is_plain || PyErr_Occurred()) return made;
    return PyObject_Vectorcall(PyTuple_GET_ITEM(plan, FALLBACK), args, (size_t)count, NULL);
}

PyObject *plain_loader(PyObject *Py_UNUSED(module), PyObject *plan) {
    static PyMethodDef definition = {"load", (PyCFunction)(void (*)(void))load, METH_FASTCALL, NULL};
    PyObject *kind, *fallback, *fields;
    if (!PyArg_ParseTuple(plan, "O!OO!", &PyType_Type, &kind, &fallback, &PyTuple_Type, &fields)) return NULL;
    if (PyTuple_GET_SIZE(fields) > MOST_FIELDS || ((PyTypeObject *)kind)->tp_new != PyBaseObject_Type.tp_new)
        return Py_NewRef(fallback);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(fields); i++)
        if (!PyTuple_Check(PyTuple_GET_ITEM(fields, i)) || PyTuple_GET_SIZE(PyTuple_GET_ITEM(fields, i)) < DEFAULT)
            return PyErr_Format(PyExc_TypeError, "a field is its key, name, type and perhaps default");
    return PyCFunction_New(&definition, plan);
}
