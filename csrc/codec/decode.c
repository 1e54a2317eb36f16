/* Reading a frame.
 *
 * The first pass builds values and gives up at any fault, without saying which. Faults have a fixed order of
 * precedence over the whole text, so a second, `plain` pass then reads bare JSON, reporting bad syntax and
 * repeated members itself, and hands the tree to telo_abi.values.frame_errors for the rest. */
#include "codec.h"

#include <stdatomic.h>

/* A tagged map takes three levels of JSON, and a message's own members a few more. */
#define MAX_LEVELS (3 * MAX_NESTING + 16)
#define KEY_SLOTS 2048
#define LONGEST_CACHED_KEY 48

typedef struct {
    PyObject *dict, *key; /* `dict` is NULL in a list, whose items start at `first` */
    size_t first;
    int height;
    bool tagged;
} Container;

typedef struct {
    const uint8_t *start, *at, *end; /* `*end` is 0 */
    bool plain, too_deep;
    PyObject *repeated; /* the steps to the first repeated member */
    PyObject *tagged_maps;
    Container *levels;
    size_t depth, level_room;
    PyObject **items;
    size_t count, item_room;
    uint8_t *unescaped;
    Container first_levels[12];
    PyObject *first_items[48];
} Reader;

/* Short ASCII keys are made and hashed once. Without a GIL a slot is never replaced, so reading needs no lock. */
static _Atomic(PyObject *) keys[KEY_SLOTS];
static bool pinned[KEY_SLOTS];

static inline size_t slot_of(const uint8_t *text, size_t len) {
    uint64_t head = 0, tail = 0;
    if (len >= 8) memcpy(&head, text, 8), memcpy(&tail, text + len - 8, 8);
    else if (len >= 4) memcpy(&head, text, 4), memcpy(&tail, text + len - 4, 4);
    else if (len) head = text[0] | (uint64_t)text[len / 2] << 8, tail = text[len - 1];
    return (size_t)(((head + len) * 0x9E3779B97F4A7C15u ^ tail) * 0xD6E8FEB86659FD93u >> 53) % KEY_SLOTS;
}

void pin_key(PyObject *interned) {
    if (!PyUnicode_IS_COMPACT_ASCII(interned)) return;
    size_t slot = slot_of(PyUnicode_DATA(interned), (size_t)PyUnicode_GET_LENGTH(interned));
    PyObject *none = NULL;
    if (atomic_compare_exchange_strong(&keys[slot], &none, interned)) {
        Py_INCREF(interned);
        pinned[slot] = true;
    }
}

static inline PyObject *ascii_string(const uint8_t *text, size_t len) {
    PyObject *string = PyUnicode_New((Py_ssize_t)len, 127);
    if (string) memcpy((PyASCIIObject *)string + 1, text, len);
    return string;
}

static inline PyObject *cached_key(const uint8_t *text, size_t len) {
    size_t slot = slot_of(text, len);
    PyObject *old = atomic_load_explicit(&keys[slot], memory_order_acquire);
    if (old && (size_t)PyUnicode_GET_LENGTH(old) == len && memcmp((PyASCIIObject *)old + 1, text, len) == 0)
        return Py_NewRef(old);
    PyObject *key = ascii_string(text, len);
#ifdef Py_GIL_DISABLED
    if (key && !old) {
        PyUnicode_InternInPlace(&key);
        pin_key(key);
    }
#else
    if (key && !pinned[slot]) {
        atomic_store_explicit(&keys[slot], Py_NewRef(key), memory_order_relaxed);
        Py_XDECREF(old);
    }
#endif
    return key;
}

/* The next special byte, which may be the terminator. `*wide` notes bytes outside ASCII on the way. */
static inline const uint8_t *scan(const uint8_t *at, const uint8_t *end, unsigned *wide) {
    for (; end - at >= 16; at += 16) {
        Block block = load_block(at);
        unsigned found = specials(block);
        *wide |= top_bits(block) & (found ^ (found - 1));
        if (found) return at + __builtin_ctz(found);
    }
    for (; !is_special(*at); at++) *wide |= *at >> 7;
    return at;
}

static PyObject *make_string(Reader *reader, const uint8_t *text, size_t len, unsigned wide) {
    if (!wide) return ascii_string(text, len);
    return PyUnicode_DecodeUTF8((const char *)text, (Py_ssize_t)len, reader->plain ? "surrogatepass" : NULL);
}

static PyObject *read_escaped(Reader *reader, const uint8_t *at) {
    const uint8_t *end = reader->end;
    /* No later string is longer than what is left now. */
    if (!reader->unescaped && !(reader->unescaped = PyMem_Malloc((size_t)(end - at) + 16))) return PyErr_NoMemory();
    uint8_t *out = reader->unescaped;
    unsigned wide = 0;
    for (;;) {
        for (; end - at >= 16; at += 16, out += 16) {
            Block block = load_block(at);
            unsigned found = specials(block);
            memcpy(out, &block, 16);
            wide |= top_bits(block) & (found ^ (found - 1));
            if (found) {
                at += __builtin_ctz(found), out += __builtin_ctz(found);
                break;
            }
        }
        for (; !is_special(*at); at++) wide |= (*out++ = *at) >> 7;
        reader->at = at;
        if (*at == '"') break;
        if (*at++ != '\\' || !json_unescape(&at, end, &out)) return NULL;
        wide |= out[-1] >> 7;
    }
    reader->at++;
    return make_string(reader, reader->unescaped, (size_t)(out - reader->unescaped), wide);
}

static inline PyObject *read_string(Reader *reader, bool is_key) {
    unsigned wide = 0;
    const uint8_t *text = reader->at + 1, *stop = scan(text, reader->end, &wide);
    if (unlikely(*stop != '"')) return read_escaped(reader, text);
    size_t len = (size_t)(stop - text);
    reader->at = stop + 1;
    return is_key && !wide && len <= LONGEST_CACHED_KEY ? cached_key(text, len) : make_string(reader, text, len, wide);
}

static inline uint8_t peek(Reader *reader) {
    while (unlikely(*reader->at <= ' ') &&
           (*reader->at == ' ' || *reader->at == '\n' || *reader->at == '\r' || *reader->at == '\t'))
        reader->at++;
    return *reader->at;
}

static inline bool looking_at(const uint8_t *at, const uint8_t *end, const char *text, size_t len) {
    return (size_t)(end - at) >= len && memcmp(at, text, len) == 0;
}
#define LOOKING_AT(at, literal) looking_at(at, reader->end, literal, sizeof literal - 1)

/* A tagged scalar as writers spell it, read without building its object. False if this is anything else. */
static inline bool read_tagged_in_place(Reader *reader, PyObject **value) {
    if (reader->plain || !LOOKING_AT(reader->at, "{\"$telo\":\"")) return false;
    unsigned wide = 0;
    const uint8_t *tag = reader->at + 10, *tag_end = scan(tag, reader->end, &wide);
    if (!LOOKING_AT(tag_end, "\",\"value\":\"")) return false;
    const uint8_t *text = tag_end + 11, *text_end = scan(text, reader->end, &wide);
    if (!LOOKING_AT(text_end, "\"}")) return false;
    reader->at = text_end + 2;
    *value = read_tagged((Span){tag, (size_t)(tag_end - tag)}, (Span){text, (size_t)(text_end - text)});
    return true;
}

bool utf8_of(PyObject *string, Span *text) {
    Py_ssize_t len = 0;
    text->ptr = string && PyUnicode_Check(string) ? (const uint8_t *)PyUnicode_AsUTF8AndSize(string, &len) : NULL;
    text->len = (size_t)len;
    return text->ptr != NULL;
}

static PyObject *read_map(Reader *reader, PyObject *pairs) {
    PyObject *map = PyList_CheckExact(pairs) ? PyObject_CallOneArg(imports.from_pairs, pairs) : NULL;
    if (!map || !reader->tagged_maps) return map;
    PyObject *address = PyLong_FromVoidPtr(map);
    if (!address || PyDict_SetItem(reader->tagged_maps, address, map) < 0) Py_CLEAR(map);
    Py_XDECREF(address);
    return map;
}

static PyObject *untag(Reader *reader, PyObject *dict, int *height) {
    PyObject *payload = PyDict_GetItemString(dict, "value");
    Span tag, text;
    if (PyDict_GET_SIZE(dict) != 2 || !payload || !utf8_of(PyDict_GetItemString(dict, "$telo"), &tag)) return NULL;
    if (span_is(tag, "map")) {
        *height -= 2;
        return read_map(reader, payload);
    }
    *height = 0;
    return utf8_of(payload, &text) ? read_tagged(tag, text) : NULL;
}

static inline bool read_key(Reader *reader, Container *level) {
    if (peek(reader) != '"' || !(level->key = read_string(reader, true)) || peek(reader) != ':') return false;
    reader->at++;
    if (unlikely(PyUnicode_GET_LENGTH(level->key) == 5 && PyUnicode_READ_CHAR(level->key, 0) == '$'))
        level->tagged |= PyUnicode_CompareWithASCIIString(level->key, "$telo") == 0;
    if (likely(!reader->plain) || reader->repeated || PyDict_Contains(level->dict, level->key) != 1) return true;
    if (!(reader->repeated = PyList_New(0))) return false;
    size_t items_end = reader->count;
    for (size_t i = reader->depth; i-- > 0; items_end = reader->levels[i].first) {
        Container *outer = &reader->levels[i];
        PyObject *step = outer->dict ? Py_NewRef(outer->key) : PyLong_FromSize_t(items_end - outer->first);
        bool added = step && PyList_Append(reader->repeated, step) == 0;
        Py_XDECREF(step);
        if (!added) return false;
    }
    return true;
}

static inline Container *open_level(Reader *reader) {
    if (unlikely(reader->depth == reader->level_room) &&
        !grow(&reader->levels, &reader->level_room, sizeof(Container), reader->first_levels))
        return NULL;
    if ((reader->too_deep = reader->depth == MAX_LEVELS)) return NULL;
    reader->at++;
    reader->levels[reader->depth] = (Container){.first = reader->count};
    return &reader->levels[reader->depth++];
}

static inline PyObject *close_level(Reader *reader, Container *level, int *height) {
    PyObject *value = level->dict;
    *height = level->height + 1;
    reader->at++;
    reader->depth--;
    if (value) {
        if (unlikely(level->tagged) && !reader->plain) Py_SETREF(value, untag(reader, level->dict, height));
        return value;
    }
    size_t count = reader->count - level->first;
    if (!(value = PyList_New((Py_ssize_t)count))) return NULL;
    for (size_t i = 0; i < count; i++) PyList_SET_ITEM(value, (Py_ssize_t)i, reader->items[level->first + i]);
    reader->count = level->first;
    return value;
}

/* Takes over `value`. */
static inline bool add(Reader *reader, Container *level, PyObject *value) {
    if (level->dict) {
        Py_ssize_t size = PyDict_GET_SIZE(level->dict);
        int failed = PyDict_SetItem(level->dict, level->key, value);
        Py_DECREF(value);
        Py_CLEAR(level->key);
        return !failed && (PyDict_GET_SIZE(level->dict) > size || reader->plain);
    }
    if (unlikely(reader->count == reader->item_room) &&
        !grow(&reader->items, &reader->item_room, sizeof(PyObject *), reader->first_items)) {
        Py_DECREF(value);
        return false;
    }
    reader->items[reader->count++] = value;
    return true;
}

static inline PyObject *read_scalar(Reader *reader, uint8_t first) {
    if (first == '"') return read_string(reader, false);
    if (first > '9') {
        if (LOOKING_AT(reader->at, "true")) return reader->at += 4, Py_NewRef(Py_True);
        if (LOOKING_AT(reader->at, "false")) return reader->at += 5, Py_NewRef(Py_False);
        if (LOOKING_AT(reader->at, "null")) return reader->at += 4, Py_NewRef(Py_None);
        return NULL;
    }
    double number;
    const uint8_t *after = read_double(reader->at, &number);
    if (!after || (isinf(number) && !reader->plain)) return NULL;
    reader->at = after;
    return PyFloat_FromDouble(number);
}

static PyObject *read_document(Reader *reader, int *total_height) {
    for (;;) {
        PyObject *value;
        Container *level;
        int height = 0;
        uint8_t first = peek(reader);
        if (first != '{' && first != '[') {
            value = read_scalar(reader, first);
        } else if (first == '[' || !read_tagged_in_place(reader, &value)) {
            if (!(level = open_level(reader)) || (first == '{' && !(level->dict = PyDict_New()))) return NULL;
            if (peek(reader) != (level->dict ? '}' : ']')) {
                if (level->dict && !read_key(reader, level)) return NULL;
                continue;
            }
            value = close_level(reader, level, &height);
        }
        for (;; value = close_level(reader, level, &height)) {
            if (!value) return NULL;
            uint8_t next = peek(reader);
            if (!reader->depth) {
                if (reader->at != reader->end) Py_CLEAR(value);
                *total_height = height;
                return value;
            }
            level = &reader->levels[reader->depth - 1];
            if (height > level->height) level->height = height;
            if (!add(reader, level, value)) return NULL;
            if (next == ',') break;
            if (next != (level->dict ? '}' : ']')) return NULL;
        }
        reader->at++;
        if (level->dict && !read_key(reader, level)) return NULL;
    }
}

/* NULL with no exception is a fault in the frame. */
static PyObject *read_pass(Reader *reader, bool plain, int *height) {
    reader->at = reader->start;
    reader->plain = plain, reader->too_deep = false;
    reader->repeated = NULL, reader->unescaped = NULL;
    reader->depth = reader->count = 0;
    reader->levels = reader->first_levels, reader->level_room = sizeof reader->first_levels / sizeof(Container);
    reader->items = reader->first_items, reader->item_room = sizeof reader->first_items / sizeof(PyObject *);
    PyObject *value = read_document(reader, height);
    if (!value && (PyErr_ExceptionMatches(PyExc_ValueError) || PyErr_ExceptionMatches(PyExc_LookupError)))
        PyErr_Clear();
    while (reader->count) Py_DECREF(reader->items[--reader->count]);
    for (size_t i = 0; i < reader->depth; i++) {
        Py_XDECREF(reader->levels[i].dict);
        Py_XDECREF(reader->levels[i].key);
    }
    if (reader->levels != reader->first_levels) PyMem_Free(reader->levels);
    if (reader->items != reader->first_items) PyMem_Free(reader->items);
    if (reader->unescaped) PyMem_Free(reader->unescaped);
    return value;
}

static void raise_fault(Reader *reader) {
    int height;
    PyObject *tree = read_pass(reader, true, &height), *type = imports.FrameError;
    if (tree && reader->repeated)
        raise_at(type, UNDECODABLE, PyUnicode_FromString("this member is repeated"), reader->repeated);
    else if (tree)
        Py_XDECREF(PyObject_CallOneArg(imports.explain, tree));
    else if (reader->too_deep)
        raise_at(type, UNDECODABLE, PyUnicode_FromFormat("it nests deeper than the limit of %d", MAX_NESTING), NULL);
    else if (!PyErr_Occurred())
        raise_at(type, UNDECODABLE,
                 PyUnicode_FromFormat("it is not strict JSON in UTF-8, at byte %zd", reader->at - reader->start), NULL);
    Py_XDECREF(reader->repeated);
    Py_XDECREF(tree);
}

PyObject *decode_text(Span text, PyObject *tagged_maps, int *height) {
    Reader reader;
    reader.start = text.ptr, reader.end = text.ptr + text.len, reader.tagged_maps = tagged_maps;
    PyObject *value = read_pass(&reader, false, height);
    if (!value && !PyErr_Occurred()) raise_fault(&reader);
    return value;
}
