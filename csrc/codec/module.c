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

static PyObject *decode(PyObject *Py_UNUSED(module), PyObject *frame) {
    int height;
    PyObject *value = decode_frame(frame, &height);
    if (!value || height <= MAX_NESTING) return value;
    Py_DECREF(value);
    raise_at(imports.FrameError, "ERR_TYPED_FRAME_UNDECODABLE",
             PyUnicode_FromFormat("it nests deeper than the limit of %d", MAX_NESTING), NULL);
    return NULL;
}

static PyObject *encode(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (count != 1 && count != 2) return PyErr_Format(PyExc_TypeError, "encode takes a value and, optionally, lower");
    Writer writer;
    writer_start(&writer, count == 2 ? args[1] : NULL);
    return writer_finish(&writer, write_value(&writer, args[0]));
}

static PyObject *decode_tagged(PyObject *Py_UNUSED(module), PyObject *args) {
    const uint8_t *tag, *text;
    Py_ssize_t tag_len, text_len;
    if (!PyArg_ParseTuple(args, "y#y#", &tag, &tag_len, &text, &text_len)) return NULL;
    return read_tagged((Span){tag, (size_t)tag_len}, (Span){text, (size_t)text_len});
}

static PyMethodDef functions[] = {
    {"decode", decode, METH_O, NULL},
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
        !IMPORT("urls", Url) || !IMPORT("maps", Map) || !IMPORT("maps", from_pairs) || !IMPORT("faults", explain) ||
        !IMPORT("stand_ins", Numbers) || !IMPORT("stand_ins", Renamed) ||
        !import(&pointer_of, "telo_abi.values.errors", "pointer_of"))
        return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &ShapeType) < 0) Py_CLEAR(module);
#ifdef Py_GIL_DISABLED
    if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
