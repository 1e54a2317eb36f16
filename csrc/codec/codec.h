/* The typed frame. Nothing here recurses on a value's depth: the calling thread's stack may be tiny. */
#ifndef TELO_CODEC_H
#define TELO_CODEC_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "../common/json.h"

#define MAX_NESTING 512
#define MAX_PAYLOAD ((size_t)512 << 20)
#define MAX_DIMENSIONS 32
/* Below these, an attachment's entry costs more than the text that it saves. */
#define FEWEST_PACKED_NUMBERS 32
#define FEWEST_ATTACHED_BYTES 256
#define UNDECODABLE "ERR_TYPED_FRAME_UNDECODABLE"
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#ifndef Py_BEGIN_CRITICAL_SECTION
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#endif

/* What the codec takes from the Python half of telo_abi.values. */
typedef struct {
    PyObject *FrameError, *ShapeError, *Unencodable;
    PyObject *UInt, *Timestamp, *Duration, *Url, *Map, *Numbers, *Renamed, *Attached;
    PyObject *from_pairs, *explain;
} Imports;
extern Imports imports;

/* Raises `type(code, reason, pointer)`. It takes over `reason`; `steps` is a list, innermost first, or NULL. */
void raise_at(PyObject *type, const char *code, PyObject *reason, PyObject *steps);

/* Doubles the room of an array that began in `first`, which is not from the heap. */
bool grow(void *array, size_t *room, size_t item_size, const void *first);

/* numbers.c */
void numbers_init(void);
uint8_t *write_digits(uint8_t *out, uint64_t value);
/* A finite double other than -0, as ECMAScript prints it. Needs 48 bytes of room. */
uint8_t *write_double(uint8_t *out, double value);
/* A JSON number in terminated text. NULL if there is none, or with an exception. */
const uint8_t *read_double(const uint8_t *at, double *value);

/* tags.c. `read_tagged` raises LookupError for an unknown tag, and ValueError for a bad payload. */
PyObject *read_tagged(Span tag, Span text);
bool read_magnitude(Span text, uint64_t *value);
uint8_t *write_base64(uint8_t *out, Span data);

/* decode.c. A 0 follows the text. `*height` is the value's nesting, which the caller limits. Unless it is NULL,
 * `tagged_maps` is a dict that gains each tagged map under its address. */
PyObject *decode_text(Span text, PyObject *tagged_maps, int *height);
void pin_key(PyObject *interned);
bool utf8_of(PyObject *string, Span *text);

/* listing.c. The arguments are a payload and, if it may have attachments, `claim`. */
PyObject *decode_payload(PyObject *const *args, Py_ssize_t count, int *height);

/* columns.c. Each gives NULL with no exception if the keys are not distinct strings, or the columns do not match. */
PyObject *blank_record(PyObject *keys);
PyObject *records_from(PyObject *keys, PyObject *columns);

/* packed.c */
typedef enum { F64, F32, I64, I32, NUMBER_TYPE_COUNT } NumberType;
typedef struct {
    const char *name;
    size_t size;
} NumberTypeInfo;
extern const NumberTypeInfo NUMBER_TYPES[NUMBER_TYPE_COUNT];

typedef struct {
    NumberType type;
    int dimensions;
    Py_ssize_t shape[MAX_DIMENSIONS];
    PyObject *bytes;
} Packed;

static inline double double_at(const void *data, NumberType type, Py_ssize_t index) {
    double wide;
    float narrow;
    if (type == F64) return memcpy(&wide, (const char *)data + 8 * index, 8), wide;
    return memcpy(&narrow, (const char *)data + 4 * index, 4), narrow;
}

static inline int64_t integer_at(const void *data, NumberType type, Py_ssize_t index) {
    int64_t wide;
    int32_t narrow;
    if (type == I64) return memcpy(&wide, (const char *)data + 8 * index, 8), wide;
    return memcpy(&narrow, (const char *)data + 4 * index, 4), narrow;
}

/* False, perhaps with an exception, unless this list or tuple is a rectangle of at least `fewest` floats, or ints. */
bool pack_list(PyObject *list, size_t fewest, Packed *packed);
PyObject *pack(PyObject *module, PyObject *list);
PyObject *unpack(const Packed *packed, const uint8_t *data);

/* Sixteen bytes at a time, in the compiler's portable vectors. Both targets are little-endian. */
typedef uint8_t Block __attribute__((vector_size(16)));

static inline Block load_block(const uint8_t *at) {
    Block block;
    memcpy(&block, at, sizeof block);
    return block;
}

/* One bit for each byte whose top bit is set. */
static inline unsigned top_bits(Block block) {
#ifdef __SSE2__
    typedef char Chars __attribute__((vector_size(16)));
    return (unsigned)__builtin_ia32_pmovmskb128((Chars)block);
#else
    uint64_t halves[2];
    memcpy(halves, &block, sizeof halves);
    for (int i = 0; i < 2; i++) halves[i] = (halves[i] & 0x8080808080808080u) * 0x0002040810204081u >> 56;
    return (unsigned)(halves[0] | halves[1] << 8);
#endif
}

/* The bytes that cannot stand for themselves in a JSON string. */
static inline bool is_special(uint8_t byte) { return byte < 0x20 || byte == '"' || byte == '\\'; }
static inline Block special_bytes(Block block) { return (Block)((block < 0x20) | (block == '"') | (block == '\\')); }
static inline unsigned specials(Block block) { return top_bits(special_bytes(block)); }

/* writer.c and encode.c */
typedef struct {
    PyObject *key, *value;
    Span order;      /* the key's UTF-8 or, in a tagged map, its frame */
    PyObject *frame; /* owns `order` in a tagged map */
} Member;

typedef enum { LIST, OBJECT, TAGGED_MAP } Kind;

typedef struct {
    PyObject *container, *origin; /* `origin` is the author's object, which a cycle comes back to */
    PyObject *names, *batches;    /* those of a `Renamed` list, whose `container` is one batch; else NULL */
    Kind kind;
    size_t next, first, count; /* `next` items have been begun; a map's members start at `first`, and a list's
                                * earlier batches held `count` items */
} Level;

/* The containers of a value that are open, outermost first. */
typedef struct {
    Level *levels;
    size_t depth, room;
    Level first_levels[12];
} Walk;

/* A member's name or, if `name.ptr` is NULL, an item's index. */
typedef struct Step {
    Span name;
    size_t index;
    const struct Step *outer;
} Step;

typedef struct {
    uint8_t *start, *at, *end;
    PyObject *spilled; /* the bytes object that holds the text, once `first_text` is full */
    PyObject *lower;
    bool extended;
    bool for_small_frame;     /* `extended` was given as False, so this is a message of generation 6 */
    bool measuring;           /* only the value's nesting matters, so what is unknown counts as null */
    const Step *outer;        /* the way from the payload's root to the value that is being walked */
    size_t open_tagged_maps;
    PyObject *entries, *data; /* lists of bytes objects, or NULL: the listing and the bytes that follow the text */
    size_t attached;          /* their total length */
    /* A refusal gathers its pointer as the writer unwinds. */
    const char *code;
    PyObject *fault_type, *reason, *steps;
    Member *members;
    size_t member_count, member_room;
    Member first_members[24];
    uint8_t first_text[1024];
} Writer;

void writer_start(Writer *writer, PyObject *lower);
/* The frame or, unless `ok`, NULL with the refusal raised. */
PyObject *writer_finish(Writer *writer, bool ok);
bool writer_spill(Writer *writer, size_t wanted);
bool refuse_size(void);
/* Starts a writer for the arguments `lower` and `extended`, which follow the value. */
void writer_start_with(Writer *writer, PyObject *const *args, Py_ssize_t count);
/* These two return false. `writer_step` takes over `step`. */
bool writer_refuse(Writer *writer, PyObject *type, const char *format, ...);
bool writer_step(Writer *writer, PyObject *step);
bool write_value(Writer *writer, PyObject *value);
/* buffers.c: a telo_abi.values.placeholders.Numbers. */
bool write_numbers(Writer *writer, const Walk *walk, PyObject *numbers);
bool write_any_text(Writer *writer, Span text);
bool wide_text_of(Writer *writer, PyObject *string, Span *text);
/* Pushes a map's members in the frame's order, renamed by `names` unless that is NULL.
 * Drop them whether or not it succeeds. */
bool push_members(Writer *writer, PyObject *map, PyObject *names, bool *tagged);
void drop_members(Writer *writer, size_t first);

/* attach.c. `attach_live` takes a telo_abi.values.placeholders.Attached. */
static inline bool can_attach(const Writer *writer) { return writer->extended && !writer->open_tagged_maps; }
bool attach_bytes(Writer *writer, const Walk *walk, PyObject *bytes);
bool attach_numbers(Writer *writer, const Walk *walk, const Packed *packed);
bool attach_live(Writer *writer, const Walk *walk, PyObject *attached);
bool write_attachments(Writer *writer);

static inline bool reserve(Writer *writer, size_t wanted) {
    return likely((size_t)(writer->end - writer->at) >= wanted) || writer_spill(writer, wanted);
}

static inline bool put(Writer *writer, const void *text, size_t len) {
    if (!reserve(writer, len)) return false;
    memcpy(writer->at, text, len);
    writer->at += len;
    return true;
}
#define PUT(writer, literal) put(writer, literal, sizeof literal - 1)

/* Copies `size` bytes from each end of the text, which between them cover it, and gives them side by side. */
static inline __attribute__((always_inline)) Block copy_ends(uint8_t *out, Span text, size_t size) {
    typedef uint64_t Halves __attribute__((vector_size(16)));
    uint64_t head = 0x2020202020202020u, tail = head;
    memcpy(&head, text.ptr, size), memcpy(&tail, text.ptr + text.len - size, size);
    memcpy(out, &head, size), memcpy(out + text.len - size, &tail, size);
    return (Block)(Halves){head, tail};
}

/* Most strings are short and need no escape. */
static inline __attribute__((always_inline)) bool write_text(Writer *writer, Span text) {
    uint8_t *out = writer->at;
    if (text.len < 2 || text.len > 32 || writer->end - out < 34) return write_any_text(writer, text);
    unsigned found;
    if (text.len > 16) {
        Block head = load_block(text.ptr), tail = load_block(text.ptr + text.len - 16);
        memcpy(out + 1, &head, 16), memcpy(out + 1 + text.len - 16, &tail, 16);
        found = specials(head) | specials(tail);
    } else {
        found = specials(text.len >= 8   ? copy_ends(out + 1, text, 8)
                         : text.len >= 4 ? copy_ends(out + 1, text, 4)
                                         : copy_ends(out + 1, text, 2));
    }
    if (unlikely(found)) return write_any_text(writer, text);
    out[0] = out[text.len + 1] = '"';
    writer->at = out + text.len + 2;
    return true;
}

/* A string's UTF-8, which lasts as long as the string. */
static inline bool utf8_for(Writer *writer, PyObject *string, Span *text) {
    if (unlikely(!PyUnicode_IS_COMPACT_ASCII(string))) return wide_text_of(writer, string, text);
    *text = (Span){(const uint8_t *)((PyASCIIObject *)string + 1), (size_t)PyUnicode_GET_LENGTH(string)};
    return true;
}

#define TAG(name) "{\"$telo\":\"" name "\",\"value\":"
#define TAG_MAP TAG("map") "[["

/* Needs 64 bytes of room. */
static inline uint8_t *write_int(uint8_t *out, long long value) {
    static const char opening[] = TAG("int") "\"-";
    memcpy(out, opening, sizeof opening - 1);
    out = write_digits(out + sizeof opening - 1 - (value >= 0), value < 0 ? -(uint64_t)value : (uint64_t)value);
    memcpy(out, "\"}", 2);
    return out + 2;
}

static inline bool write_float(Writer *writer, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (unlikely((bits >> 52 & 0x7FF) == 0x7FF || bits == UINT64_C(1) << 63)) {
        const char *name = isnan(value) ? "NaN" : value == 0 ? "-0" : value > 0 ? "Infinity" : "-Infinity";
        return PUT(writer, TAG("double")) && write_any_text(writer, span_of(name)) && PUT(writer, "}");
    }
    if (!reserve(writer, 48)) return false;
    writer->at = write_double(writer->at, value);
    return true;
}

/* All that comes between the previous member's value, if this is a `later` one, and this one's. */
static inline bool write_key(Writer *writer, const Member *member, bool tagged, bool later) {
    if (tagged)
        return (!later || PUT(writer, "],[")) && put(writer, member->order.ptr, member->order.len) && PUT(writer, ",");
    return (!later || PUT(writer, ",")) && write_text(writer, member->order) && PUT(writer, ":");
}

/* A new reference to an item of a list or tuple, or NULL past its end: another thread may be changing it. */
static inline PyObject *item_of(PyObject *sequence, Py_ssize_t index) {
#ifdef Py_GIL_DISABLED
    if (PyList_Check(sequence)) {
        PyObject *item = index < PyList_GET_SIZE(sequence) ? PyList_GetItemRef(sequence, index) : NULL;
        if (!item) PyErr_Clear();
        return item;
    }
#endif
    return index < Py_SIZE(sequence) ? Py_NewRef(PySequence_Fast_ITEMS(sequence)[index]) : NULL;
}

/* forms.c */
typedef struct {
    const char *name, *expected;
    bool (*holds)(Span text);
} Form;
const Form *form_named(const char *name);
bool is_pointer(Span text);

/* records.c */
PyObject *plain_loader(PyObject *module, PyObject *plan);

/* rename.c */
PyObject *rename_records(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* whole.c */
PyObject *whole_numbers(PyObject *module, PyObject *value);
PyObject *may_be_rounded(PyObject *module, PyObject *value);

/* From 2^53 on, several integers round to one double, so it no longer says which was meant. */
static inline bool is_exact_integer(double number) { return fabs(number) < 0x1p53 && number == (double)(long long)number; }

/* shape.c */
extern PyTypeObject ShapeType;

#endif
