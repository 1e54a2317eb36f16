/* Writing attachments: what travels beside an extended payload's text, which holds null in its place. */
#include "codec.h"

static bool write_step(Writer *writer, const Step *step) {
    if (!reserve(writer, 24 + 6 * step->name.len)) return false;
    uint8_t *out = writer->at;
    *out++ = '/';
    if (!step->name.ptr) out = write_digits(out, step->index);
    for (size_t i = 0; i < step->name.len; i++) {
        uint8_t byte = step->name.ptr[i];
        if (byte == '~' || byte == '/') *out++ = '~', *out++ = byte == '~' ? '0' : '1';
        else if (is_special(byte)) out = json_escape(out, byte);
        else *out++ = byte;
    }
    writer->at = out;
    return true;
}

static bool write_outer_steps(Writer *writer, const Step *step) {
    return !step || (write_outer_steps(writer, step->outer) && write_step(writer, step));
}

static bool put_size(Writer *writer, Py_ssize_t size) {
    if (!reserve(writer, 24)) return false;
    writer->at = write_digits(writer->at, (uint64_t)size);
    return true;
}

/* An entry is written past the end of the text, from `*mark`, and `end_entry` takes it back. */
static bool begin_entry(Writer *writer, const Walk *walk, Py_ssize_t *mark) {
    *mark = writer->at - writer->start;
    if (!PUT(writer, "{\"at\":\"") || !write_outer_steps(writer, writer->outer)) return false;
    for (const Level *level = walk->levels; level < walk->levels + walk->depth; level++) {
        Step step = {.index = level->next - 1};
        if (level->kind != LIST) step.name = writer->members[level->first + step.index].order;
        if (!write_step(writer, &step)) return false;
    }
    return PUT(writer, "\"");
}

static bool keep(Writer *writer, PyObject **list, PyObject *bytes) {
    if (!bytes || !(*list || (*list = PyList_New(0)))) return false;
    writer->attached += (size_t)PyBytes_GET_SIZE(bytes);
    return writer->attached <= MAX_PAYLOAD ? PyList_Append(*list, bytes) == 0 : refuse_size();
}

/* `data` is a bytes object, or NULL. */
static bool end_entry(Writer *writer, Py_ssize_t mark, PyObject *data) {
    if (!PUT(writer, "},")) return false;
    PyObject *entry = PyBytes_FromStringAndSize((const char *)writer->start + mark, writer->at - writer->start - mark);
    writer->at = writer->start + mark;
    bool ok = keep(writer, &writer->entries, entry) && (!data || keep(writer, &writer->data, data));
    Py_XDECREF(entry);
    return ok && PUT(writer, "null");
}

bool attach_bytes(Writer *writer, const Walk *walk, PyObject *bytes) {
    Py_ssize_t mark;
    return begin_entry(writer, walk, &mark) && PUT(writer, ",\"bytes\":") && put_size(writer, PyBytes_GET_SIZE(bytes)) &&
           end_entry(writer, mark, bytes);
}

bool attach_numbers(Writer *writer, const Walk *walk, const Packed *packed) {
    Py_ssize_t mark;
    bool ok = begin_entry(writer, walk, &mark) && PUT(writer, ",\"numbers\":\"") &&
              put(writer, NUMBER_TYPES[packed->type].name, 3) && PUT(writer, "\",\"shape\":[");
    for (int i = 0; ok && i < packed->dimensions; i++) ok = (!i || PUT(writer, ",")) && put_size(writer, packed->shape[i]);
    return ok && PUT(writer, "]") && end_entry(writer, mark, packed->bytes);
}

bool attach_live(Writer *writer, const Walk *walk, PyObject *attached) {
    if (!writer->extended) return writer_refuse(writer, imports.FrameError, "this kernel takes no attachments");
    if (!can_attach(writer))
        return writer_refuse(writer, imports.FrameError,
                             "a stream or a resource cannot cross inside a map whose keys are not ordinary strings");
    PyObject *entry = PyObject_GetAttrString(attached, "entry");
    PyObject *data = entry ? PyObject_GetAttrString(attached, "data") : NULL, *members = NULL;
    if (data && data != Py_None) Py_SETREF(data, PyBytes_FromObject(data));
    if (data) {
        Writer inner;
        writer_start(&inner, NULL);
        members = writer_finish(&inner, write_value(&inner, entry));
    }
    bool ok = members != NULL, has_data = data != Py_None;
    if (ok && (PyBytes_AS_STRING(members)[0] != '{' || PyBytes_GET_SIZE(members) == 2))
        ok = PyErr_Format(PyExc_TypeError, "an attachment's entry is a dict with members");
    Py_ssize_t mark;
    ok = ok && begin_entry(writer, walk, &mark) && PUT(writer, ",") &&
         put(writer, PyBytes_AS_STRING(members) + 1, (size_t)PyBytes_GET_SIZE(members) - 2) &&
         (!has_data || (PUT(writer, ",\"length\":") && put_size(writer, PyBytes_GET_SIZE(data)))) &&
         end_entry(writer, mark, has_data ? data : NULL);
    Py_XDECREF(members);
    Py_XDECREF(data);
    Py_XDECREF(entry);
    return ok;
}

static bool put_all(Writer *writer, PyObject *list) {
    for (Py_ssize_t i = 0; list && i < PyList_GET_SIZE(list); i++) {
        PyObject *bytes = PyList_GET_ITEM(list, i);
        if (!put(writer, PyBytes_AS_STRING(bytes), (size_t)PyBytes_GET_SIZE(bytes))) return false;
    }
    return true;
}

bool write_attachments(Writer *writer) {
    if (!reserve(writer, writer->attached + 3) || !PUT(writer, "\0[") || !put_all(writer, writer->entries)) return false;
    writer->at[-1] = ']';
    return PUT(writer, "\0") && put_all(writer, writer->data);
}
