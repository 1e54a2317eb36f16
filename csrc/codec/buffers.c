/* An array of numbers, written from its memory with no Python object for an element. */
#include "codec.h"

static bool write_row(Writer *writer, char format, const char *at, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!reserve(writer, 80)) return false;
        if (i) *writer->at++ = ',';
        if (format == 'd') {
            double number;
            memcpy(&number, at + 8 * i, 8);
            if (!write_float(writer, number)) return false;
        } else if (format == '?') {
            if (!(at[i] ? PUT(writer, "true") : PUT(writer, "false"))) return false;
        } else {
            int64_t number;
            memcpy(&number, at + 8 * i, 8);
            writer->at = write_int(writer->at, number);
        }
    }
    return true;
}

static bool write_view(Writer *writer, const Py_buffer *view) {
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
            if (!write_row(writer, view->format[0], at, view->shape[last])) return false;
            at += view->shape[last] * view->itemsize;
        }
        if (!PUT(writer, "]")) return false;
        level--;
    }
    return true;
}

static bool is_known(const Py_buffer *view) {
    if (view->ndim < 1 || view->ndim > PyBUF_MAX_NDIM || !view->format || strlen(view->format) != 1) return false;
    return view->format[0] == '?' ? view->itemsize == 1 : strchr("dlq", view->format[0]) && view->itemsize == 8;
}

bool write_numbers(Writer *writer, PyObject *numbers, size_t depth) {
    Py_buffer view;
    PyObject *buffer = PyObject_GetAttrString(numbers, "buffer");
    bool ok = buffer && PyObject_GetBuffer(buffer, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) == 0;
    Py_XDECREF(buffer);
    if (!ok) return false;
    if (!is_known(&view))
        ok = writer_refuse(writer, imports.FrameError, "expected a buffer of doubles, int64s or bools");
    else if (depth + (size_t)view.ndim > MAX_NESTING)
        ok = writer_refuse(writer, imports.FrameError, "it nests deeper than the limit of %d", MAX_NESTING);
    else
        ok = write_view(writer, &view);
    PyBuffer_Release(&view);
    return ok;
}
