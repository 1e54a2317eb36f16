/* Writing a value as text, which is canonical unless the payload is extended.
 * Only exact types are known here; `lower` stands in for the rest. */
#include "codec.h"

#define MAX_LOWERINGS 8

typedef enum { FAILED, WRITTEN, NOT_SCALAR } Outcome;

static inline bool write_signed(Writer *writer, PyObject *value) {
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow)
        return writer_refuse(writer, imports.FrameError, "this int does not fit 64 bits; send a telo.UInt, a float or text");
    if (!reserve(writer, 64)) return false;
    writer->at = write_int(writer->at, number);
    return true;
}

static bool write_unsigned(Writer *writer, PyObject *value) {
    uint64_t number = PyLong_AsUnsignedLongLong(value);
    if ((number == UINT64_MAX && PyErr_Occurred()) || !PUT(writer, TAG("uint") "\"") || !reserve(writer, 32)) return false;
    writer->at = write_digits(writer->at, number);
    return PUT(writer, "\"}");
}

static bool write_bytes(Writer *writer, PyObject *bytes) {
    Span data = {(const uint8_t *)PyBytes_AS_STRING(bytes), (size_t)PyBytes_GET_SIZE(bytes)};
    if (!PUT(writer, TAG("bytes") "\"") || !reserve(writer, data.len / 3 * 4 + 4)) return false;
    writer->at = write_base64(writer->at, data);
    return PUT(writer, "\"}");
}

static bool write_by_its_text(Writer *writer, PyObject *value, const char *opening) {
    PyObject *string = PyObject_CallMethod(value, "_to_frame", NULL);
    Span text;
    bool ok = string && put(writer, opening, strlen(opening)) && utf8_for(writer, string, &text) &&
              write_text(writer, text) && PUT(writer, "}");
    Py_XDECREF(string);
    return ok;
}

static Outcome write_rare_scalar(Writer *writer, PyObject *value) {
    PyObject *type = (PyObject *)Py_TYPE(value);
    if (type == imports.UInt) return write_unsigned(writer, value);
    if (PyBytes_CheckExact(value))
        return can_attach(writer) && Py_SIZE(value) >= FEWEST_ATTACHED_BYTES ? NOT_SCALAR : write_bytes(writer, value);
    if (type == imports.Timestamp) return write_by_its_text(writer, value, TAG("google.protobuf.Timestamp"));
    if (type == imports.Duration) return write_by_its_text(writer, value, TAG("google.protobuf.Duration"));
    if (type == imports.Url) return write_by_its_text(writer, value, TAG("Telo.Url"));
    return NOT_SCALAR;
}

static inline __attribute__((always_inline)) Outcome write_scalar(Writer *writer, PyObject *value) {
    Span text;
    if (PyUnicode_CheckExact(value)) return utf8_for(writer, value, &text) && write_text(writer, text);
    if (PyFloat_CheckExact(value)) return write_float(writer, PyFloat_AS_DOUBLE(value));
    if (PyDict_CheckExact(value) || PyList_CheckExact(value)) return NOT_SCALAR;
    if (PyLong_CheckExact(value)) return write_signed(writer, value);
    if (value == Py_None) return PUT(writer, "null");
    if (value == Py_True) return PUT(writer, "true");
    if (value == Py_False) return PUT(writer, "false");
    return write_rare_scalar(writer, value);
}

/* By UTF-16 code units. UTF-8 differs only in putting U+E000..U+FFFF before the planes above. */
static inline int compare(const void *left, const void *right) {
    Span a = ((const Member *)left)->order, b = ((const Member *)right)->order;
    size_t shared = Py_MIN(a.len, b.len), i = 0;
    while (i < shared && a.ptr[i] == b.ptr[i]) i++;
    if (i == shared) return (a.len > b.len) - (a.len < b.len);
    int x = a.ptr[i], y = b.ptr[i];
    return unlikely(x >= 0xEE && y >= 0xEE) && (x >= 0xF0) != (y >= 0xF0) ? y - x : x - y;
}

static inline void sort(Member *members, size_t count) {
    if (count > 24) {
        qsort(members, count, sizeof(Member), compare);
        return;
    }
    for (size_t i = 1; i < count; i++) {
        if (compare(&members[i - 1], &members[i]) <= 0) continue;
        Member moved = members[i];
        size_t j = i;
        for (; j && compare(&members[j - 1], &moved) > 0; j--) members[j] = members[j - 1];
        members[j] = moved;
    }
}

static PyObject *stand_in(Writer *writer, PyObject *value) {
    if (writer->measuring) return Py_NewRef(Py_None);
    if (!writer->lower) {
        writer_refuse(writer, imports.FrameError, "a %s is not a Telo value", Py_TYPE(value)->tp_name);
        return NULL;
    }
    PyObject *lowered = PyObject_CallOneArg(writer->lower, value), *type, *refusal, *traceback;
    if (lowered || !PyErr_ExceptionMatches(imports.Unencodable)) return lowered;
    PyErr_Fetch(&type, &refusal, &traceback);
    PyErr_NormalizeException(&type, &refusal, &traceback);
    writer_refuse(writer, imports.FrameError, "%S", refusal);
    Py_XDECREF(type);
    Py_XDECREF(refusal);
    Py_XDECREF(traceback);
    return NULL;
}

static inline bool push_member(Writer *writer, PyObject *key, PyObject *value) {
    if (unlikely(writer->member_count == writer->member_room) &&
        !grow(&writer->members, &writer->member_room, sizeof(Member), writer->first_members))
        return false;
    writer->members[writer->member_count++] = (Member){.key = Py_NewRef(key), .value = Py_NewRef(value)};
    return true;
}

static bool gather(Writer *writer, PyObject *map) {
    PyObject *key, *value;
    bool ok = true;
    if (PyDict_Check(map)) {
        Py_BEGIN_CRITICAL_SECTION(map);
        for (Py_ssize_t position = 0; ok && PyDict_Next(map, &position, &key, &value);)
            ok = push_member(writer, key, value);
        Py_END_CRITICAL_SECTION();
        return ok;
    }
    PyObject *pairs = PyMapping_Items(map);
    for (Py_ssize_t i = 0; pairs && ok && i < PyList_GET_SIZE(pairs); i++)
        ok = PyArg_ParseTuple(PyList_GET_ITEM(pairs, i), "OO", &key, &value) && push_member(writer, key, value);
    Py_XDECREF(pairs);
    return pairs && ok;
}

static inline bool is_key(PyObject *key) {
    return PyUnicode_CheckExact(key) || PyLong_CheckExact(key) || PyBool_Check(key) ||
           (PyObject *)Py_TYPE(key) == imports.UInt;
}

/* An enum, or a numpy integer, is a key too. */
static bool lower_key(Writer *writer, Member *member) {
    PyObject *lowered = writer->lower ? PyObject_CallOneArg(writer->lower, member->key) : NULL;
    if (!lowered && writer->lower && !PyErr_ExceptionMatches(imports.Unencodable)) return false;
    PyErr_Clear();
    if (lowered && is_key(lowered)) {
        Py_SETREF(member->key, lowered);
        return true;
    }
    Py_XDECREF(lowered);
    return writer_refuse(writer, imports.FrameError, "a map's keys are str, bool or int, not %s",
                         Py_TYPE(member->key)->tp_name);
}

/* The key's frame, written past the end of the text and then taken back. */
static bool frame_key(Writer *writer, Member *member) {
    Py_ssize_t mark = writer->at - writer->start;
    if (write_scalar(writer, member->key) != WRITTEN) return false;
    member->frame = PyBytes_FromStringAndSize((const char *)writer->start + mark, writer->at - writer->start - mark);
    writer->at = writer->start + mark;
    if (!member->frame) return false;
    member->order = (Span){(const uint8_t *)PyBytes_AS_STRING(member->frame), (size_t)PyBytes_GET_SIZE(member->frame)};
    return true;
}

/* Lowered keys may have become equal, even as an int and a uint. */
static bool check_distinct(Writer *writer, Member *members, size_t count) {
    PyObject *seen = PySet_New(NULL);
    bool ok = seen != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        PyObject *key = members[i].key, *identity = PyTuple_Pack(2, key, PyBool_Check(key) ? key : Py_None);
        ok = identity && PySet_Add(seen, identity) == 0;
        Py_XDECREF(identity);
        if (ok && (size_t)PySet_GET_SIZE(seen) <= i)
            ok = writer_refuse(writer, imports.FrameError, "two of this map's keys are both %R", key);
    }
    Py_XDECREF(seen);
    return ok;
}

bool push_members(Writer *writer, PyObject *map, PyObject *names, bool *tagged) {
    size_t first = writer->member_count;
    if (!gather(writer, map)) return false;
    Member *members = writer->members + first;
    size_t count = writer->member_count - first;
    bool lowered = *tagged = false;
    for (Member *member = members; member < members + count; member++) {
        if (unlikely(names != NULL) && PyUnicode_CheckExact(member->key)) {
            PyObject *name = PyDict_GetItemWithError(names, member->key);
            if (name) Py_SETREF(member->key, Py_NewRef(name));
            else if (PyErr_Occurred()) return false;
        }
        if (unlikely(!is_key(member->key)) && !(lowered = lower_key(writer, member))) return false;
        if (unlikely(!PyUnicode_CheckExact(member->key))) *tagged = true;
        else if (!utf8_for(writer, member->key, &member->order)) return writer_step(writer, Py_NewRef(member->key));
        else if (member->order.len == 5 && memcmp(member->order.ptr, "$telo", 5) == 0) *tagged = true;
    }
    if (lowered && !check_distinct(writer, members, count)) return false;
    for (size_t i = 0; *tagged && i < count; i++)
        if (!frame_key(writer, &members[i])) return false;
    if (*tagged || !writer->extended) sort(members, count);
    return true;
}

void drop_members(Writer *writer, size_t first) {
    while (writer->member_count > first) {
        Member *member = &writer->members[--writer->member_count];
        Py_DECREF(member->key);
        Py_DECREF(member->value);
        Py_XDECREF(member->frame);
    }
}

static inline void pop(Writer *writer, Walk *walk) {
    Level *level = &walk->levels[--walk->depth];
    writer->open_tagged_maps -= level->kind == TAGGED_MAP;
    drop_members(writer, level->first);
    Py_DECREF(level->container);
    Py_DECREF(level->origin);
    Py_XDECREF(level->names);
    Py_XDECREF(level->batches);
}

static bool refuse_depth(Writer *writer, Walk *walk) {
    for (size_t inner = 1; inner < walk->depth; inner++)
        for (size_t outer = 0; outer < inner; outer++)
            if (walk->levels[inner].origin == walk->levels[outer].origin) {
                while (walk->depth > inner) pop(writer, walk);
                return writer_refuse(writer, imports.FrameError, "this value contains itself");
            }
    while (walk->depth) pop(writer, walk);
    return writer_refuse(writer, imports.FrameError, "it nests deeper than the limit of %d", MAX_NESTING);
}

static inline bool open_level(Writer *writer, Walk *walk, PyObject *container, PyObject *origin, bool is_list) {
    if (unlikely(walk->depth == MAX_NESTING)) return refuse_depth(writer, walk);
    if (unlikely(walk->depth == walk->room) && !grow(&walk->levels, &walk->room, sizeof(Level), walk->first_levels))
        return false;
    Level *level = &walk->levels[walk->depth++];
    *level = (Level){Py_NewRef(container), Py_NewRef(origin), NULL, NULL, LIST, 0, writer->member_count, 0};
    if (is_list) return PUT(writer, "[");
    bool tagged;
    if (!push_members(writer, container, walk->depth > 1 ? level[-1].names : NULL, &tagged)) return false;
    level->kind = tagged ? TAGGED_MAP : OBJECT;
    writer->open_tagged_maps += tagged;
    level->count = writer->member_count - level->first;
    return tagged ? PUT(writer, TAG_MAP) : PUT(writer, "{");
}

static bool open_renamed(Writer *writer, Walk *walk, PyObject *renamed) {
    PyObject *nothing = PyTuple_New(0);
    bool ok = nothing && open_level(writer, walk, nothing, renamed, true);
    Py_XDECREF(nothing);
    if (!ok) return false;
    Level *level = &walk->levels[walk->depth - 1];
    if (!(level->names = PyObject_GetAttrString(renamed, "names"))) return false;
    if (!PyDict_CheckExact(level->names)) return writer_refuse(writer, imports.FrameError, "expected a dict of names");
    PyObject *batches = PyObject_GetAttrString(renamed, "batches");
    level->batches = batches ? PyObject_GetIter(batches) : NULL;
    Py_XDECREF(batches);
    return level->batches != NULL;
}

/* Moves a list on to its next batch, or closes it. */
static bool end_batch(Writer *writer, Walk *walk, Level *level) {
    PyObject *batch = level->batches ? PyIter_Next(level->batches) : NULL;
    if (!batch) return !(level->batches && PyErr_Occurred()) && (pop(writer, walk), PUT(writer, "]"));
    level->count = level->next;
    Py_SETREF(level->container, batch);
    return PyList_CheckExact(batch) || writer_refuse(writer, imports.FrameError, "expected a list as a batch");
}

static inline bool begin_list(Writer *writer, Walk *walk, PyObject *list, PyObject *origin) {
    Packed packed;
    if (!can_attach(writer) || walk->depth + MAX_DIMENSIONS > MAX_NESTING) return open_level(writer, walk, list, origin, true);
    if (!pack_list(list, FEWEST_PACKED_NUMBERS, &packed)) return !PyErr_Occurred() && open_level(writer, walk, list, origin, true);
    bool ok = attach_numbers(writer, walk, &packed);
    Py_DECREF(packed.bytes);
    return ok;
}

/* NOT_SCALAR if the value must be lowered first. */
static inline Outcome begin_known(Writer *writer, Walk *walk, PyObject *value, PyObject *origin) {
    PyObject *type = (PyObject *)Py_TYPE(value);
    if (PyDict_CheckExact(value) || type == imports.Map) return open_level(writer, walk, value, origin, false);
    if (PyList_CheckExact(value) || PyTuple_CheckExact(value)) return begin_list(writer, walk, value, origin);
    Outcome outcome = write_scalar(writer, value);
    if (outcome != NOT_SCALAR) return outcome;
    if (PyBytes_CheckExact(value)) return attach_bytes(writer, walk, value);
    if (type == imports.Numbers) return write_numbers(writer, walk, value);
    if (type == imports.Renamed) return open_renamed(writer, walk, value);
    if (type == imports.Attached) return attach_live(writer, walk, value);
    return NOT_SCALAR;
}

/* Writes a scalar or an attachment, or opens a container. */
static inline bool begin(Writer *writer, Walk *walk, PyObject *origin) {
    PyObject *value = origin, *lowered = NULL;
    Outcome outcome;
    for (int round = 0; (outcome = begin_known(writer, walk, value, origin)) == NOT_SCALAR; round++) {
        if (round == MAX_LOWERINGS) writer_refuse(writer, imports.FrameError, "this value contains itself");
        value = round == MAX_LOWERINGS ? NULL : stand_in(writer, value);
        Py_XSETREF(lowered, value);
        if (!value) return false;
    }
    Py_XDECREF(lowered);
    return outcome == WRITTEN;
}

/* Writes the innermost container's items until one is not a scalar, which it begins, or there are no more. */
static inline bool advance(Writer *writer, Walk *walk) {
    Level *level = &walk->levels[walk->depth - 1];
    if (level->kind == LIST) {
        for (PyObject *item; (item = item_of(level->container, (Py_ssize_t)(level->next - level->count)));) {
            Outcome outcome = !level->next++ || PUT(writer, ",") ? write_scalar(writer, item) : FAILED;
            bool ok = outcome == NOT_SCALAR ? begin(writer, walk, item) : outcome == WRITTEN;
            Py_DECREF(item);
            if (outcome != WRITTEN) return ok;
        }
        return end_batch(writer, walk, level);
    }
    bool tagged = level->kind == TAGGED_MAP;
    while (level->next < level->count) {
        Member *member = &writer->members[level->first + level->next];
        PyObject *value = member->value;
        Outcome outcome = write_key(writer, member, tagged, level->next++) ? write_scalar(writer, value) : FAILED;
        if (outcome != WRITTEN) return outcome == NOT_SCALAR && begin(writer, walk, value);
    }
    return pop(writer, walk), tagged ? PUT(writer, "]]}") : PUT(writer, "}");
}

bool write_value(Writer *writer, PyObject *value) {
    Walk walk;
    walk.levels = walk.first_levels, walk.depth = 0, walk.room = sizeof walk.first_levels / sizeof(Level);
    bool ok = begin(writer, &walk, value);
    while (ok && walk.depth) ok = advance(writer, &walk);
    for (; walk.depth; pop(writer, &walk)) {
        Level *level = &walk.levels[walk.depth - 1];
        if (!level->next || !writer->steps) continue;
        writer_step(writer, level->kind == LIST ? PyLong_FromSize_t(level->next - 1)
                                                : Py_NewRef(writer->members[level->first + level->next - 1].key));
    }
    if (walk.levels != walk.first_levels) PyMem_Free(walk.levels);
    return ok;
}
