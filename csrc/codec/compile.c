/* From the named tuples of telo_abi.protocol.shapes to nodes. */
#include "shape.h"

static bool read_bound(PyObject *bound, double *value) {
    return bound == Py_None || (*value = PyFloat_AsDouble(bound)) != -1 || !PyErr_Occurred();
}

static bool make_children(Node *node, Py_ssize_t count) {
    node->children = PyMem_Calloc((size_t)count + 1, sizeof(Node));
    node->count = node->children ? count : 0;
    return node->children || PyErr_NoMemory();
}

static int by_name(const void *left, const void *right) {
    return PyUnicode_Compare(((const Node *)left)->name, ((const Node *)right)->name);
}

static bool compile_record(Node *node, PyObject *description) {
    PyObject *groups[2], *name, *member;
    int exactly_one;
    if (!PyArg_ParseTuple(description, "O!O!p", &PyDict_Type, &groups[0], &PyDict_Type, &groups[1], &exactly_one) ||
        !make_children(node, PyDict_GET_SIZE(groups[0]) + PyDict_GET_SIZE(groups[1])))
        return false;
    node->exactly_one = exactly_one;
    Node *child = node->children;
    for (int group = 0; group < 2; group++)
        for (Py_ssize_t position = 0; PyDict_Next(groups[group], &position, &name, &member); child++) {
            if (!PyUnicode_CheckExact(name) || !PyUnicode_IS_ASCII(name))
                return PyErr_Format(PyExc_TypeError, "a member's name is ASCII text, not %R", name);
            child->name = Py_NewRef(name);
            PyUnicode_InternInPlace(&child->name);
            pin_key(child->name);
            child->required = group == 0;
            if (!node_compile(child, member)) return false;
        }
    qsort(node->children, (size_t)node->count, sizeof(Node), by_name);
    return true;
}

bool node_compile(Node *node, PyObject *description) {
    static const char *const names[] = {"Value", "Flag", "Whole", "Text", "Choice", "Items", "Entries", "Record"};
    node->kind = VALUE;
    while (node->kind < RECORD && strcmp(names[node->kind], Py_TYPE(description)->tp_name)) node->kind++;
    if (strcmp(names[node->kind], Py_TYPE(description)->tp_name) || !PyTuple_Check(description))
        return PyErr_Format(PyExc_TypeError, "%R is not a description", description);
    PyObject *first, *second;
    const char *form;
    int nullable;
    switch (node->kind) {
    case WHOLE:
        node->least = -INFINITY, node->most = INFINITY;
        return PyArg_ParseTuple(description, "OO", &first, &second) && read_bound(first, &node->least) &&
               read_bound(second, &node->most);
    case TEXT:
        if (!PyArg_ParseTuple(description, "zp", &form, &nullable)) return false;
        node->nullable = nullable;
        return !form || (node->form = form_named(form)) || PyErr_Format(PyExc_ValueError, "no form %s", form);
    case CHOICE:
        return PyArg_ParseTuple(description, "O", &first) && (node->options = PySequence_List(first));
    case ITEMS:
    case ENTRIES:
        return PyArg_ParseTuple(description, "O|d", &first, &node->least) && make_children(node, 1) &&
               node_compile(node->children, first);
    case RECORD:
        return compile_record(node, description);
    default:
        return true;
    }
}

void node_clear(Node *node) {
    for (Py_ssize_t i = 0; i < node->count; i++) node_clear(&node->children[i]);
    PyMem_Free(node->children);
    Py_XDECREF(node->name);
    Py_XDECREF(node->options);
}
