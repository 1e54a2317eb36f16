/* Nested lists of numbers, to and from their bytes. Recursion here is bounded by MAX_DIMENSIONS. */
#include "codec.h"

const NumberTypeInfo NUMBER_TYPES[NUMBER_TYPE_COUNT] = {
    [F64] = {"f64", 8}, [F32] = {"f32", 4}, [I64] = {"i64", 8}, [I32] = {"i32", 4},
};

static inline bool is_sequence(PyObject *value) { return PyList_CheckExact(value) || PyTuple_CheckExact(value); }

/* The shape and type that the first items suggest. Gives the number of elements, or 0. */
static size_t measure(PyObject *list, Packed *packed) {
    size_t count = 1;
    PyObject *item = Py_NewRef(list);
    for (packed->dimensions = 0; item && is_sequence(item) && packed->dimensions < MAX_DIMENSIONS && count < MAX_PAYLOAD;) {
        count *= (size_t)(packed->shape[packed->dimensions++] = Py_SIZE(item));
        Py_SETREF(item, item_of(item, 0));
    }
    bool is_number = item && (PyFloat_CheckExact(item) || PyLong_CheckExact(item));
    packed->type = is_number && PyFloat_CheckExact(item) ? F64 : I64;
    Py_XDECREF(item);
    return is_number && count <= MAX_PAYLOAD / 4 ? count : 0;
}

static inline bool store(PyObject *item, NumberType type, char *out, bool *is_wide) {
    if (type == F64) {
        if (!PyFloat_CheckExact(item)) return false;
        double number = PyFloat_AS_DOUBLE(item);
        memcpy(out, &number, 8);
        return true;
    }
    if (!PyLong_CheckExact(item)) return false;
    int overflow;
    int64_t number = PyLong_AsLongLongAndOverflow(item, &overflow);
    *is_wide |= number < INT32_MIN || number > INT32_MAX;
    memcpy(out, &number, 8);
    return !overflow;
}

static bool fill(PyObject *list, const Packed *packed, int level, char **out, bool *is_wide) {
    bool ok = is_sequence(list) && Py_SIZE(list) == packed->shape[level], is_row = level + 1 == packed->dimensions;
    for (Py_ssize_t i = 0; ok && i < packed->shape[level]; i++) {
        PyObject *item = item_of(list, i);
        ok = item && (is_row ? store(item, packed->type, *out, is_wide) : fill(item, packed, level + 1, out, is_wide));
        if (is_row) *out += 8;
        Py_XDECREF(item);
    }
    return ok;
}

bool pack_list(PyObject *list, size_t fewest, Packed *packed) {
    size_t count = measure(list, packed);
    if (!count || count < fewest || !(packed->bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)count * 8))) return false;
    char *start = PyBytes_AS_STRING(packed->bytes), *out = start;
    bool is_wide = false;
    if (!fill(list, packed, 0, &out, &is_wide)) {
        Py_CLEAR(packed->bytes);
        return false;
    }
    if (packed->type == F64 || is_wide) return true;
    for (size_t i = 1; i < count; i++) memcpy(start + 4 * i, start + 8 * i, 4);
    packed->type = I32;
    return _PyBytes_Resize(&packed->bytes, (Py_ssize_t)count * 4) == 0;
}

PyObject *pack(PyObject *Py_UNUSED(module), PyObject *list) {
    Packed packed;
    if (!is_sequence(list) || !pack_list(list, 1, &packed)) return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    PyObject *shape = PyTuple_New(packed.dimensions);
    for (int i = 0; shape && i < packed.dimensions; i++) {
        PyObject *size = PyLong_FromSsize_t(packed.shape[i]);
        if (!size || PyTuple_SetItem(shape, i, size) < 0) Py_CLEAR(shape);
    }
    return Py_BuildValue("sNN", NUMBER_TYPES[packed.type].name, shape, packed.bytes);
}

static inline PyObject *number_at(const uint8_t *at, NumberType type) {
    if (type == I64 || type == I32) return PyLong_FromLongLong(integer_at(at, type, 0));
    double value = double_at(at, type, 0);
    /* Text has one NaN. */
    return PyFloat_FromDouble(isnan(value) ? NAN : value);
}

static PyObject *unpack_level(const Packed *packed, int level, const uint8_t **at) {
    PyObject *list = PyList_New(packed->shape[level]);
    bool is_row = level + 1 == packed->dimensions;
    for (Py_ssize_t i = 0; list && i < packed->shape[level]; i++) {
        PyObject *item = is_row ? number_at(*at, packed->type) : unpack_level(packed, level + 1, at);
        if (is_row) *at += NUMBER_TYPES[packed->type].size;
        if (item) PyList_SET_ITEM(list, i, item);
        else Py_CLEAR(list);
    }
    return list;
}

PyObject *unpack(const Packed *packed, const uint8_t *data) { return unpack_level(packed, 0, &data); }
