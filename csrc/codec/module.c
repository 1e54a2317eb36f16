/* telo_abi.values._codec */
#include "codec.h"

Imports imports;
static PyObject *pointer_of;

void raise_at(PyObject *type, const char *code, PyObject *reason, PyObject *steps) {
    PyObject *pointer = NULL, *error = NULL;
    if (reason && !steps) pointer = PyUnicode_New(0, 0);
    else if (reason && PyList_Reverse(steps) == 0) pointer = PyObject_CallOneArg(pointer_of, steps);
    if (pointer) error = PyObject_CallFunction(type, "sOO", code, reason, pointer);
    if (error) PyErr_SetObject(type, error);
    Py_XDECREF(error);
    Py_XDECREF(pointer);
    Py_XDECREF(reason);
}

bool grow(void *array, size_t *room, size_t item_size, const void *first) {
    void *old, *larger;
    memcpy(&old, array, sizeof old);
    if (!(larger = PyMem_Realloc(old == first ? NULL : old, *room * 2 * item_size))) return PyErr_NoMemory();
    if (old == first) memcpy(larger, first, *room * item_size);
    memcpy(array, &larger, sizeof larger);
    *room *= 2;
    return true;
}

static PyObject *decode(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    int height;
    PyObject *value = decode_payload(args, count, &height);
    if (!value || height <= MAX_NESTING) return value;
    Py_DECREF(value);
    raise_at(imports.FrameError, UNDECODABLE,
             PyUnicode_FromFormat("it nests deeper than the limit of %d", MAX_NESTING), NULL);
    return NULL;
}

/* The value, inside an object for each of the names from `index` on. */
static bool write_within(Writer *writer, PyObject *value, PyObject *names, Py_ssize_t index) {
    if (!names || index == PyTuple_GET_SIZE(names)) return write_value(writer, value);
    PyObject *name = PyTuple_GET_ITEM(names, index);
    Step step = {.outer = writer->outer};
    if (!PyUnicode_Check(name)) return PyErr_Format(PyExc_TypeError, "a member's name is text");
    writer->outer = &step;
    bool ok = utf8_for(writer, name, &step.name) && PUT(writer, "{") && write_text(writer, step.name) && PUT(writer, ":") &&
              write_within(writer, value, names, index + 1);
    writer->outer = step.outer;
    return ok ? PUT(writer, "}") : writer_step(writer, Py_NewRef(name));
}

static PyObject *encode(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (count < 1 || count > 4 || (count == 4 && !PyTuple_Check(args[3])))
        return PyErr_Format(PyExc_TypeError, "encode takes a value and, optionally, lower, extended and a tuple of names");
    Writer writer;
    writer_start_with(&writer, args, count);
    return writer_finish(&writer, write_within(&writer, args[0], count == 4 ? args[3] : NULL, 0));
}

static PyObject *decode_tagged(PyObject *Py_UNUSED(module), PyObject *args) {
    const uint8_t *tag, *text;
    Py_ssize_t tag_len, text_len;
    if (!PyArg_ParseTuple(args, "y#y#", &tag, &tag_len, &text, &text_len)) return NULL;
    return read_tagged((Span){tag, (size_t)tag_len}, (Span){text, (size_t)text_len});
}

static PyMethodDef functions[] = {
    {"decode", (PyCFunction)(void (*)(void))decode, METH_FASTCALL, NULL},
    {"whole_numbers", whole_numbers, METH_O, NULL},
    {"may_be_rounded", may_be_rounded, METH_O, NULL},
    {"pack", pack, METH_O, NULL},
    {"encode", (PyCFunction)(void (*)(void))encode, METH_FASTCALL, NULL},
    {"rename", (PyCFunction)(void (*)(void))rename_records, METH_FASTCALL, NULL},
    {"plain_loader", plain_loader, METH_VARARGS, NULL},
    {"decode_tagged", decode_tagged, METH_VARARGS, NULL},
    {0},
};

static bool import(PyObject **target, const char *module_name, const char *name) {
    PyObject *module = PyImport_ImportModule(module_name);
    *target = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return *target != NULL;
}
#define IMPORT(module, name) import(&imports.name, "telo_abi.values." module, #name)

PyMODINIT_FUNC PyInit__codec(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "telo_abi.values._codec", .m_size = -1,
                                     .m_methods = functions};
    numbers_init();
    if (!IMPORT("errors", FrameError) || !IMPORT("errors", ShapeError) || !IMPORT("errors", Unencodable) ||
        !IMPORT("scalars", UInt) || !IMPORT("times", Timestamp) || !IMPORT("times", Duration) ||
        !IMPORT("urls", Url) || !IMPORT("maps", Map) || !IMPORT("maps", from_pairs) || !IMPORT("frame_errors", explain) ||
        !IMPORT("placeholders", Numbers) || !IMPORT("placeholders", Renamed) || !IMPORT("placeholders", Attached) ||
        !import(&pointer_of, "telo_abi.values.errors", "pointer_of"))
        return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &ShapeType) < 0) Py_CLEAR(module);
#ifdef Py_GIL_DISABLED
    if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
