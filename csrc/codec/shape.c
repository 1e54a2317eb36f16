/* Validation of a message's body, as it is read and as it is written. */
#include "shape.h"

#define REFUSE(...) writer_refuse(writer, imports.ShapeError, __VA_ARGS__)

/* Reading borrows a writer only to carry its refusal. */

static bool check_whole(Writer *writer, const Node *node, double number) {
    if (!isfinite(number) || number != floor(number)) return REFUSE("expected a whole number");
    if (number < node->least) return REFUSE("expected at least %lld", (long long)node->least);
    return number <= node->most || REFUSE("expected at most %lld", (long long)node->most);
}

/* A Flag, Text or Choice. */
static inline bool check_scalar(Writer *writer, const Node *node, PyObject *value) {
    if (node->kind == FLAG) return PyBool_Check(value) || REFUSE("expected true or false");
    if (!PyUnicode_Check(value)) return (node->nullable && value == Py_None) || REFUSE("expected a string");
    if (node->kind == CHOICE) {
        int found = PySequence_Contains(node->options, value);
        return found > 0 || (found == 0 && REFUSE("expected one of %R", node->options));
    }
    Span text;
    return !node->form ||
           (utf8_for(writer, value, &text) && (node->form->holds(text) || REFUSE("expected %s", node->form->expected)));
}

static inline const Node *member_named(const Node *record, PyObject *key) {
    const Node *end = record->children + record->count;
    for (const Node *member = record->children; member < end; member++)
        if (member->name == key) return member;
    for (const Node *member = record->children; PyUnicode_Check(key) && member < end; member++)
        if (PyUnicode_Compare(member->name, key) == 0) return member;
    return NULL;
}

/* A missing or unknown member is its parent's fault. */
static bool check_presence(Writer *writer, const Node *record, uint64_t present) {
    for (Py_ssize_t i = 0; i < record->count; i++)
        if (record->children[i].required && !(present >> i & 1))
            return REFUSE("the member %R is missing", record->children[i].name);
    return !record->exactly_one || __builtin_popcountll(present) == 1 ||
           REFUSE("expected exactly one of %R and %R", record->children[0].name, record->children[1].name);
}

static bool refuse_member(Writer *writer, PyObject *key) { return REFUSE("there is no member %.200R here", key); }

static bool check_nesting(Writer *writer, PyObject *value) {
    writer->measuring = true;
    bool ok = write_value(writer, value);
    writer->at = writer->start;
    return ok;
}

static bool check(Writer *writer, const Node *node, PyObject *value, bool deep);

/* Checks a decoded dict's member. Where the protocol means an integer, the double becomes one. */
static inline bool check_member(Writer *writer, const Node *node, PyObject *dict, PyObject *key, PyObject *value,
                                bool deep) {
    if (!check(writer, node, value, deep)) return writer_step(writer, Py_NewRef(key));
    if (node->kind != WHOLE) return true;
    PyObject *integer = PyLong_FromDouble(PyFloat_AS_DOUBLE(value));
    bool ok = integer && PyDict_SetItem(dict, key, integer) == 0;
    Py_XDECREF(integer);
    return ok;
}

/* `deep` says that the body as a whole is over the limit, which applies to each value in it. */
static bool check(Writer *writer, const Node *node, PyObject *value, bool deep) {
    PyObject *key, *item;
    uint64_t present = 0;
    switch (node->kind) {
    case VALUE:
        return !deep || check_nesting(writer, value);
    case WHOLE:
        return PyFloat_CheckExact(value) ? check_whole(writer, node, PyFloat_AS_DOUBLE(value))
                                         : REFUSE("expected a bare, whole number");
    case ITEMS:
        if (!PyList_CheckExact(value)) return REFUSE("expected a list");
        for (Py_ssize_t i = 0; i < PyList_GET_SIZE(value); i++) {
            if (!check(writer, node->children, item = PyList_GET_ITEM(value, i), deep))
                return writer_step(writer, PyErr_Occurred() ? NULL : PyLong_FromSsize_t(i));
            if (node->children->kind != WHOLE) continue;
            if (!(item = PyLong_FromDouble(PyFloat_AS_DOUBLE(item))) || PyList_SetItem(value, i, item) < 0) return false;
        }
        return (double)PyList_GET_SIZE(value) >= node->least || REFUSE("expected a list that is not empty");
    case ENTRIES:
    case RECORD:
        if (!PyDict_CheckExact(value)) return REFUSE("expected an object");
        for (Py_ssize_t position = 0; PyDict_Next(value, &position, &key, &item);) {
            const Node *member = node->kind == RECORD ? member_named(node, key) : node->children;
            if (!member || !PyUnicode_Check(key)) return refuse_member(writer, key);
            present |= UINT64_C(1) << (member - node->children);
            if (!check_member(writer, member, value, key, item, deep)) return false;
        }
        return node->kind == ENTRIES || check_presence(writer, node, present);
    default:
        return check_scalar(writer, node, value);
    }
}

static bool write_shaped(Writer *writer, const Node *node, PyObject *value);

static inline bool write_at(Writer *writer, Step step, const Node *node, PyObject *value) {
    step.outer = writer->outer;
    writer->outer = &step;
    bool ok = write_shaped(writer, node, value);
    writer->outer = step.outer;
    return ok;
}

static bool write_whole(Writer *writer, const Node *node, PyObject *value) {
    if (PyBool_Check(value) || !(PyLong_Check(value) || PyFloat_Check(value))) return REFUSE("expected a whole number");
    double number = PyFloat_AsDouble(value);
    if (number == -1 && PyErr_Occurred()) PyErr_Clear(), number = INFINITY;
    if (!check_whole(writer, node, number) || !reserve(writer, 48)) return false;
    writer->at = write_double(writer->at, number);
    return true;
}

static bool write_items(Writer *writer, const Node *node, PyObject *items) {
    if (!PyList_Check(items) && !PyTuple_Check(items)) return REFUSE("expected a list");
    if ((double)Py_SIZE(items) < node->least) return REFUSE("expected a list that is not empty");
    if (!PUT(writer, "[")) return false;
    PyObject *item;
    for (Py_ssize_t i = 0; (item = item_of(items, i)); i++) {
        bool ok = (!i || PUT(writer, ",")) && write_at(writer, (Step){.index = (size_t)i}, node->children, item);
        Py_DECREF(item);
        if (!ok) return writer_step(writer, PyErr_Occurred() ? NULL : PyLong_FromSsize_t(i));
    }
    return PUT(writer, "]");
}

/* A Record or Entries. */
static bool write_members(Writer *writer, const Node *node, PyObject *dict) {
    if (!PyDict_Check(dict)) return REFUSE("expected an object");
    size_t first = writer->member_count;
    uint64_t present = 0;
    bool tagged = false, ok = push_members(writer, dict, NULL, &tagged) && (tagged ? PUT(writer, TAG_MAP) : PUT(writer, "{"));
    writer->open_tagged_maps += tagged;
    for (size_t i = first; ok && i < writer->member_count; i++) {
        Member member = writer->members[i];
        const Node *child = node->kind == RECORD ? member_named(node, member.key) : node->children;
        if (!child || !PyUnicode_Check(member.key)) {
            ok = refuse_member(writer, member.key);
            break;
        }
        present |= UINT64_C(1) << (child - node->children);
        ok = write_key(writer, &member, tagged, i > first) &&
             (write_at(writer, (Step){.name = member.order}, child, member.value) ||
              writer_step(writer, Py_NewRef(member.key)));
    }
    writer->open_tagged_maps -= tagged;
    drop_members(writer, first);
    return ok && (node->kind == ENTRIES || check_presence(writer, node, present)) &&
           (tagged ? PUT(writer, "]]}") : PUT(writer, "}"));
}

static bool write_shaped(Writer *writer, const Node *node, PyObject *value) {
    Span text;
    switch (node->kind) {
    case VALUE:
        return write_value(writer, value);
    case WHOLE:
        return write_whole(writer, node, value);
    case ITEMS:
        return write_items(writer, node, value);
    case ENTRIES:
    case RECORD:
        return write_members(writer, node, value);
    default:
        if (!check_scalar(writer, node, value)) return false;
        if (!PyUnicode_Check(value)) return write_value(writer, value);
        return utf8_for(writer, value, &text) && write_text(writer, text);
    }
}

typedef struct {
    PyObject_HEAD
    Node root;
} Shape;

static PyObject *shape_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *description;
    Shape *shape = PyArg_ParseTuple(args, "O", &description) ? (Shape *)type->tp_alloc(type, 0) : NULL;
    if (shape && !node_compile(&shape->root, description)) Py_CLEAR(shape);
    return (PyObject *)shape;
}

static void shape_dealloc(PyObject *self) {
    node_clear(&((Shape *)self)->root);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *shape_decode(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    int height;
    PyObject *body = decode_payload(args, count, &height);
    if (!body) return NULL;
    Writer writer;
    writer_start(&writer, NULL);
    if (likely(check(&writer, &((Shape *)self)->root, body, height > MAX_NESTING))) {
        if (unlikely(height > MAX_NESTING)) Py_XDECREF(writer_finish(&writer, true));
        return body;
    }
    writer.code = UNDECODABLE;
    Py_DECREF(body);
    return writer_finish(&writer, false);
}

static PyObject *shape_encode(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    if (count < 1 || count > 3) return PyErr_Format(PyExc_TypeError, "encode takes a body and, optionally, lower and extended");
    Writer writer;
    writer_start_with(&writer, args, count);
    return writer_finish(&writer, write_shaped(&writer, &((Shape *)self)->root, args[0]));
}

static PyMethodDef shape_methods[] = {
    {"decode", (PyCFunction)(void (*)(void))shape_decode, METH_FASTCALL, NULL},
    {"encode", (PyCFunction)(void (*)(void))shape_encode, METH_FASTCALL, NULL},
    {0},
};

PyTypeObject ShapeType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "telo_abi.values._codec.Shape",
    .tp_basicsize = sizeof(Shape),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = shape_new,
    .tp_dealloc = shape_dealloc,
    .tp_methods = shape_methods,
};
