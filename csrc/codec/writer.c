/* The growing text of a frame, its strings, and the refusal that may end it. */
#include "codec.h"

/* Scalars reserve more than they write. The exact limit is its sender's to check. */
#define MAX_TEXT (MAX_PAYLOAD + 64 * 1024)
/* Without the extension, a message is written this far to learn its real size. */
#define MAX_MEASURED ((size_t)64 << 20)
#define STRING_STRIDE 2048
#define LARGEST_COPIED_ROOM (512 * 1024)

void writer_start(Writer *writer, PyObject *lower) {
    writer->start = writer->at = writer->first_text;
    writer->end = writer->start + sizeof writer->first_text;
    writer->spilled = writer->fault_type = writer->reason = writer->steps = NULL;
    writer->code = "ERR_TYPED_FRAME_UNENCODABLE";
    writer->lower = lower == Py_None ? NULL : lower;
    writer->extended = writer->measuring = writer->for_small_frame = false;
    writer->outer = NULL;
    writer->entries = writer->data = NULL;
    writer->open_tagged_maps = writer->attached = 0;
    writer->members = writer->first_members;
    writer->member_count = 0;
    writer->member_room = sizeof writer->first_members / sizeof(Member);
}

void writer_start_with(Writer *writer, PyObject *const *args, Py_ssize_t count) {
    writer_start(writer, count > 1 ? args[1] : NULL);
    writer->extended = count > 2 && args[2] == Py_True;
    writer->for_small_frame = count > 2 && args[2] == Py_False;
}

bool refuse_size(void) {
    static const char reason[] = "it takes more than 512 MiB, which no message can hold; send large data as a telo.Stream";
    raise_at(imports.FrameError, "ERR_CONTROLLER_LIMIT", PyUnicode_FromString(reason), NULL);
    return false;
}

bool writer_spill(Writer *writer, size_t wanted) {
    size_t used = (size_t)(writer->at - writer->start), room = 4 * (size_t)(writer->end - writer->start);
    if (writer->for_small_frame && used + wanted > MAX_MEASURED) {
        static const char reason[] = "it takes at least %zu MiB, and with this kernel a message must fit a 16 MiB frame;"
                                     " send large data as a telo.Stream";
        raise_at(imports.FrameError, "ERR_CONTROLLER_LIMIT", PyUnicode_FromFormat(reason, (used + wanted) >> 20), NULL);
        return false;
    }
    if (wanted > MAX_TEXT - used) return refuse_size();
    room = Py_MIN(Py_MAX(room, used + wanted + 256), writer->for_small_frame ? MAX_MEASURED : MAX_TEXT);
    if (writer->spilled) {
        if (_PyBytes_Resize(&writer->spilled, (Py_ssize_t)room) < 0) return false;
    } else {
        if (!(writer->spilled = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)room))) return false;
        memcpy(PyBytes_AS_STRING(writer->spilled), writer->start, used);
    }
    writer->start = (uint8_t *)PyBytes_AS_STRING(writer->spilled);
    writer->at = writer->start + used;
    writer->end = writer->start + room;
    return true;
}

PyObject *writer_finish(Writer *writer, bool ok) {
    if (writer->members != writer->first_members) PyMem_Free(writer->members);
    if (writer->entries) {
        ok = ok && write_attachments(writer);
        Py_DECREF(writer->entries);
        Py_XDECREF(writer->data);
    }
    if (ok) {
        Py_ssize_t used = writer->at - writer->start;
        if (!writer->spilled) return PyBytes_FromStringAndSize((const char *)writer->start, used);
        /* glibc maps a large block afresh until one of its size has been freed, and a shrunken one does not count.
         * The copy costs far less than those page faults would, at every message. */
        if (writer->end - writer->start <= LARGEST_COPIED_ROOM) {
            PyObject *exact = PyBytes_FromStringAndSize((const char *)writer->start, used);
            Py_DECREF(writer->spilled);
            return exact;
        }
        return _PyBytes_Resize(&writer->spilled, used) < 0 ? NULL : writer->spilled;
    }
    if (PyErr_Occurred()) Py_XDECREF(writer->reason);
    else raise_at(writer->fault_type, writer->code, writer->reason, writer->steps);
    Py_XDECREF(writer->steps);
    Py_XDECREF(writer->spilled);
    return NULL;
}

bool writer_refuse(Writer *writer, PyObject *type, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    writer->fault_type = type;
    if ((writer->reason = PyUnicode_FromFormatV(format, arguments))) writer->steps = PyList_New(0);
    va_end(arguments);
    return false;
}

bool writer_step(Writer *writer, PyObject *step) {
    if (step && writer->steps && !PyErr_Occurred()) PyList_Append(writer->steps, step);
    Py_XDECREF(step);
    return false;
}

static inline uint8_t *write_escaped(uint8_t *out, const uint8_t *at, const uint8_t *end) {
    for (const uint8_t *troubled = at; end - at >= 16;) {
        for (; at >= troubled && end - at >= 80; at += 64, out += 64) {
            Block any = {0};
            for (int i = 0; i < 64; i += 16) {
                Block block = load_block(at + i);
                memcpy(out + i, &block, 16);
                any |= special_bytes(block);
            }
            if (!top_bits(any)) continue;
            troubled = at + 64;
            break;
        }
        Block block = load_block(at);
        unsigned found = specials(block), clean = found ? (unsigned)__builtin_ctz(found) : 16;
        memcpy(out, &block, 16);
        at += clean, out += clean;
        if (found) out = json_escape(out, *at++);
    }
    for (; at < end; at++) {
        if (unlikely(is_special(*at))) out = json_escape(out, *at);
        else *out++ = *at;
    }
    return out;
}

bool write_any_text(Writer *writer, Span text) {
    const uint8_t *at = text.ptr, *end = at + text.len;
    if (!reserve(writer, text.len + 2)) return false;
    *writer->at++ = '"';
    do {
        /* Any byte may take six, so a long string reserves as it goes. */
        size_t stride = Py_MIN((size_t)(end - at), (size_t)STRING_STRIDE);
        if (!reserve(writer, stride * 6 + 1)) return false;
        writer->at = write_escaped(writer->at, at, at + stride);
        at += stride;
    } while (at < end);
    *writer->at++ = '"';
    return true;
}

bool wide_text_of(Writer *writer, PyObject *string, Span *text) {
    Py_ssize_t len;
    if ((text->ptr = (const uint8_t *)PyUnicode_AsUTF8AndSize(string, &len))) {
        text->len = (size_t)len;
        return true;
    }
    if (!PyErr_ExceptionMatches(PyExc_UnicodeEncodeError)) return false;
    PyErr_Clear();
    return writer_refuse(writer, imports.FrameError, "a lone surrogate is not text; send bytes instead");
}
