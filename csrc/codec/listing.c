/* Reading a payload's attachments. Every entry, length and pointer is checked before any attachment is made. */
#include "codec.h"

typedef struct {
    enum { LIVE, BODY, BYTES, NUMBERS, RECORDS } kind;
    size_t length;
    Packed packed;
} Entry;

static bool refuse(Py_ssize_t index, const char *reason) {
    PyObject *text = index < 0 ? PyUnicode_FromString(reason) : PyUnicode_FromFormat("attachment %zd %s", index, reason);
    raise_at(imports.FrameError, UNDECODABLE, text, NULL);
    return false;
}

static bool read_size(PyObject *value, size_t *size) {
    double number = value && PyFloat_CheckExact(value) ? PyFloat_AS_DOUBLE(value) : -1;
    if (!(number >= 0 && number <= MAX_PAYLOAD)) return false;
    *size = (size_t)number;
    return (double)*size == number;
}

static bool is_text(PyObject *value, const char *text) {
    return PyUnicode_CheckExact(value) && PyUnicode_CompareWithASCIIString(value, text) == 0;
}

static bool read_numbers(PyObject *type, PyObject *shape, Entry *entry) {
    Packed *packed = &entry->packed;
    for (packed->type = 0; !is_text(type, NUMBER_TYPES[packed->type].name);)
        if (++packed->type == NUMBER_TYPE_COUNT) return false;
    if (!shape || !PyList_CheckExact(shape) || !Py_SIZE(shape) || Py_SIZE(shape) > MAX_DIMENSIONS) return false;
    packed->dimensions = (int)Py_SIZE(shape);
    entry->length = NUMBER_TYPES[packed->type].size;
    for (int i = 0; i < packed->dimensions; i++) {
        size_t size;
        if (!read_size(PyList_GET_ITEM(shape, i), &size) || !size || (entry->length *= size) > MAX_PAYLOAD) return false;
        packed->shape[i] = (Py_ssize_t)size;
    }
    return true;
}

static bool read_entry(PyObject *members, Entry *entry) {
    PyObject *value = PyDict_CheckExact(members) ? PyDict_GetItemString(members, "at") : NULL;
    if (!value || !PyUnicode_CheckExact(value)) return false;
    entry->kind = LIVE, entry->length = 0, entry->packed.dimensions = 0;
    if (PyDict_GET_SIZE(members) == 3 && (value = PyDict_GetItemString(members, "numbers")))
        return entry->kind = NUMBERS, read_numbers(value, PyDict_GetItemString(members, "shape"), entry);
    if (PyDict_GET_SIZE(members) == 3 && (value = PyDict_GetItemString(members, "body")))
        return entry->kind = BODY, (is_text(value, "bytes") || is_text(value, "utf-8")) &&
                                       read_size(PyDict_GetItemString(members, "length"), &entry->length);
    if (PyDict_GET_SIZE(members) != 2) return false;
    if ((value = PyDict_GetItemString(members, "bytes"))) return entry->kind = BYTES, read_size(value, &entry->length);
    if ((value = PyDict_GetItemString(members, "keys"))) {
        PyObject *blank = blank_record(value);
        Py_XDECREF(blank);
        return entry->kind = RECORDS, blank != NULL;
    }
    if ((value = PyDict_GetItemString(members, "stream"))) return PyUnicode_CheckExact(value) && PyUnicode_GET_LENGTH(value);
    return (value = PyDict_GetItemString(members, "resource")) && PyDict_CheckExact(value);
}

/* The key or index that one step of a pointer names in a container. NULL with no exception if it can name none. */
static PyObject *key_in(PyObject *container, Span step) {
    if (PyList_CheckExact(container)) {
        uint64_t index;
        return read_magnitude(step, &index) && index < (uint64_t)Py_SIZE(container) ? PyLong_FromSize_t(index) : NULL;
    }
    if (!PyDict_CheckExact(container)) return NULL;
    char *name = PyMem_Malloc(step.len + 1), *out = name;
    if (!name) return PyErr_NoMemory();
    /* The pointer's form has been checked, so a 0 or a 1 follows each ~. */
    for (size_t i = 0; i < step.len; i++) *out++ = step.ptr[i] != '~' ? (char)step.ptr[i] : step.ptr[++i] == '0' ? '~' : '/';
    PyObject *key = PyUnicode_DecodeUTF8(name, out - name, NULL);
    PyMem_Free(name);
    if (key && PyDict_Contains(container, key) != 1) Py_CLEAR(key);
    return key;
}

static bool is_tagged_map(PyObject *container, PyObject *tagged_maps) {
    PyObject *address = PyDict_GET_SIZE(tagged_maps) ? PyLong_FromVoidPtr(container) : NULL;
    bool found = address ? PyDict_Contains(tagged_maps, address) != 0 : PyDict_GET_SIZE(tagged_maps) != 0;
    Py_XDECREF(address);
    return found;
}

/* The container, the key and the item that an entry points at. The place is marked, so that no other can name it.
 * `root` is a list of the one value. NULL with no exception unless the item is null or, for records, a list. */
static PyObject *reserve_place(PyObject *root, PyObject *members, const Entry *entry, PyObject *tagged_maps, int *depth) {
    Span rest;
    if (!utf8_of(PyDict_GetItemString(members, "at"), &rest) || !is_pointer(rest)) return NULL;
    PyObject *container = root, *key = PyLong_FromLong(0), *place = NULL;
    for (*depth = 0; key; ++*depth) {
        PyObject *item = PyObject_GetItem(container, key);
        /* Its container keeps it alive. */
        Py_XDECREF(item);
        if (!item || !rest.len) {
            if (item && (entry->kind == RECORDS ? PyList_CheckExact(item) : item == Py_None))
                place = PyTuple_Pack(3, container, key, item);
            if (place && PyObject_SetItem(container, key, Py_Ellipsis) < 0) Py_CLEAR(place);
            break;
        }
        const uint8_t *slash = memchr(rest.ptr + 1, '/', rest.len - 1);
        size_t taken = slash ? (size_t)(slash - rest.ptr) : rest.len;
        container = item;
        Py_SETREF(key, is_tagged_map(item, tagged_maps) ? NULL : key_in(item, (Span){rest.ptr + 1, taken - 1}));
        rest.ptr += taken, rest.len -= taken;
    }
    Py_XDECREF(key);
    return place;
}

/* A list of each entry's place. */
static PyObject *check_listing(PyObject *listing, size_t available, PyObject *root, PyObject *tagged_maps, int *height) {
    PyObject *places = PyList_New(0);
    bool ok = places && (PyList_CheckExact(listing) || refuse(-1, "its listing of attachments is not a list"));
    for (Py_ssize_t i = 0; ok && i < PyList_GET_SIZE(listing); i++) {
        PyObject *members = PyList_GET_ITEM(listing, i), *place = NULL;
        Entry entry;
        int depth = 0;
        if (!read_entry(members, &entry)) refuse(i, "is malformed");
        else if (entry.length > available) refuse(i, "is longer than the bytes that are left");
        else if (!(place = reserve_place(root, members, &entry, tagged_maps, &depth)) && !PyErr_Occurred())
            refuse(i, "does not point at a place of its own, outside any tagged map");
        if ((ok = place && PyList_Append(places, place) == 0)) {
            available -= entry.length;
            *height = Py_MAX(*height, depth + entry.packed.dimensions);
        }
        Py_XDECREF(place);
    }
    if (ok && (!available || refuse(-1, "it has bytes that no attachment takes"))) return places;
    Py_XDECREF(places);
    return NULL;
}

static PyObject *make(PyObject *members, const Entry *entry, PyObject *item, const uint8_t *data, PyObject *claim) {
    if (entry->kind == RECORDS) return records_from(PyDict_GetItemString(members, "keys"), item);
    if (entry->kind == NUMBERS) return unpack(&entry->packed, data);
    if (entry->kind == LIVE) return PyObject_CallFunctionObjArgs(claim, members, Py_None, NULL);
    PyObject *bytes = PyBytes_FromStringAndSize((const char *)data, (Py_ssize_t)entry->length);
    if (bytes && entry->kind == BODY) Py_SETREF(bytes, PyObject_CallFunctionObjArgs(claim, members, bytes, NULL));
    return bytes;
}

static PyObject *read_attached(Span text, Span listed, Span data, PyObject *claim, int *height) {
    PyObject *tagged_maps = PyDict_New(), *listing = tagged_maps ? decode_text(listed, NULL, height) : NULL;
    PyObject *root = listing ? Py_BuildValue("[N]", decode_text(text, tagged_maps, height)) : NULL;
    PyObject *places = root ? check_listing(listing, data.len, root, tagged_maps, height) : NULL;
    bool ok = places != NULL;
    for (Py_ssize_t i = 0; ok && i < PyList_GET_SIZE(places); i++) {
        PyObject *members = PyList_GET_ITEM(listing, i), *place = PyList_GET_ITEM(places, i);
        Entry entry;
        PyObject *value = read_entry(members, &entry) ? make(members, &entry, PyTuple_GET_ITEM(place, 2), data.ptr, claim) : NULL;
        if (!value && !PyErr_Occurred()) refuse(i, "does not have one list for each key, all of one length");
        if ((ok = value && PyObject_SetItem(PyTuple_GET_ITEM(place, 0), PyTuple_GET_ITEM(place, 1), value) == 0))
            data.ptr += entry.length;
        Py_XDECREF(value);
    }
    PyObject *value = ok ? Py_NewRef(PyList_GET_ITEM(root, 0)) : NULL;
    Py_XDECREF(places);
    Py_XDECREF(root);
    Py_XDECREF(listing);
    Py_XDECREF(tagged_maps);
    return value;
}

PyObject *decode_payload(PyObject *const *args, Py_ssize_t count, int *height) {
    if (count != 1 && count != 2) return PyErr_Format(PyExc_TypeError, "decode takes a payload and, optionally, claim");
    /* A bytes object ends in a 0, as do the text and the listing of a payload with attachments. */
    PyObject *bytes = PyBytes_CheckExact(args[0]) ? Py_NewRef(args[0]) : PyBytes_FromObject(args[0]), *value = NULL;
    if (!bytes) return NULL;
    const uint8_t *start = (const uint8_t *)PyBytes_AS_STRING(bytes), *end = start + PyBytes_GET_SIZE(bytes);
    const uint8_t *text_end = count == 2 && args[1] != Py_None ? start + strlen((const char *)start) : end;
    const uint8_t *listing_end = text_end == end ? end : text_end + 1 + strlen((const char *)text_end + 1);
    Span text = {start, (size_t)(text_end - start)};
    if (text_end == end)
        value = decode_text(text, NULL, height);
    else if (listing_end == end)
        refuse(-1, "its listing of attachments does not end");
    else
        value = read_attached(text, (Span){text_end + 1, (size_t)(listing_end - text_end - 1)},
                              (Span){listing_end + 1, (size_t)(end - listing_end - 1)}, args[1], height);
    Py_DECREF(bytes);
    return value;
}
