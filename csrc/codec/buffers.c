/* An array of numbers, written from its memory with no Python object for an element. */
#include "codec.h"

#define BOOLS NUMBER_TYPE_COUNT

static bool write_row(Writer *writer, NumberType type, const char *at, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!reserve(writer, 80)) return false;
        if (i) *writer->at++ = ',';
        if (type == F64 || type == F32) {
            if (!write_float(writer, double_at(at, type, i))) return false;
        } else if (type == BOOLS) {
            if (!(at[i] ? PUT(writer, "true") : PUT(writer, "false"))) return false;
        } else {
            writer->at = write_int(writer->at, integer_at(at, type, i));
        }
    }
    return true;
}

static bool write_view(Writer *writer, const Py_buffer *view, NumberType type) {
    Py_ssize_t begun[PyBUF_MAX_NDIM] = {0};
    const char *at = view->buf;
    int last = view->ndim - 1;
    if (!PUT(writer, "[")) return false;
    for (int level = 0; level >= 0;) {
        if (level < last && begun[level] < view->shape[level]) {
            if (!(begun[level]++ ? PUT(writer, ",[") : PUT(writer, "["))) return false;
            begun[++level] = 0;
            continue;
        }
        if (level == last) {
            if (!write_row(writer, type, at, view->shape[last])) return false;
            at += view->shape[last] * view->itemsize;
        }
        if (!PUT(writer, "]")) return false;
        level--;
    }
    return true;
}

static bool type_of(const Py_buffer *view, NumberType *type) {
    if (view->ndim < 1 || view->ndim > PyBUF_MAX_NDIM || !view->format || strlen(view->format) != 1) return false;
    char format = view->format[0];
    *type = format == '?' ? BOOLS : format == 'd' ? F64 : format == 'f' ? F32 : view->itemsize == 8 ? I64 : I32;
    return strchr("?dfilq", format) && (size_t)view->itemsize == (*type == BOOLS ? 1 : NUMBER_TYPES[*type].size);
}

static bool attach_view(Writer *writer, const Walk *walk, const Py_buffer *view, NumberType type) {
    if ((size_t)view->len > MAX_PAYLOAD) return refuse_size();
    /* A copy, since code that runs before the payload is whole may reuse the array. */
    Packed packed = {type, view->ndim, .bytes = PyBytes_FromStringAndSize(view->buf, view->len)};
    memcpy(packed.shape, view->shape, (size_t)view->ndim * sizeof *view->shape);
    bool ok = packed.bytes && attach_numbers(writer, walk, &packed);
    Py_XDECREF(packed.bytes);
    return ok;
}

bool write_numbers(Writer *writer, const Walk *walk, PyObject *numbers) {
    Py_buffer view;
    NumberType type;
    PyObject *buffer = PyObject_GetAttrString(numbers, "buffer");
    bool ok = buffer && PyObject_GetBuffer(buffer, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) == 0;
    Py_XDECREF(buffer);
    if (!ok) return false;
    if (!type_of(&view, &type))
        ok = writer_refuse(writer, imports.FrameError, "expected a buffer of bools, or of numbers of 32 or 64 bits");
    else if (walk->depth + (size_t)view.ndim > MAX_NESTING)
        ok = writer_refuse(writer, imports.FrameError, "it nests deeper than the limit of %d", MAX_NESTING);
    else if (can_attach(writer) && type != BOOLS && view.ndim <= MAX_DIMENSIONS && view.len / view.itemsize >= FEWEST_PACKED_NUMBERS)
        ok = attach_view(writer, walk, &view, type);
    else
        ok = write_view(writer, &view, type);
    PyBuffer_Release(&view);
    return ok;
}
