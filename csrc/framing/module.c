#include "framing.h"

PyObject *FramingError;

static uint8_t *put(uint8_t *at, const void *bytes, size_t len) { return (uint8_t *)memcpy(at, bytes, len) + len; }
#define PUT_LITERAL(at, text) put(at, text, sizeof text - 1)

static void put_big_endian(uint8_t *at, size_t value) {
    for (int i = 0; i < 4; i++) at[i] = (uint8_t)(value >> (24 - 8 * i));
}

static bool needs_escape(uint8_t byte) { return byte < 0x20 || byte == '"' || byte == '\\'; }

static size_t quoted_length(Span text) {
    size_t len = text.len + 2;
    uint8_t escape[8];
    for (size_t i = 0; i < text.len; i++)
        if (needs_escape(text.ptr[i])) len += (size_t)(json_escape(escape, text.ptr[i]) - escape) - 1;
    return len;
}

static uint8_t *put_quoted(uint8_t *at, Span text) {
    *at++ = '"';
    for (size_t i = 0; i < text.len; i++) {
        if (needs_escape(text.ptr[i])) at = json_escape(at, text.ptr[i]);
        else *at++ = text.ptr[i];
    }
    *at++ = '"';
    return at;
}

static bool borrow_text(PyObject *string, Span *text) {
    Py_ssize_t len = 0;
    text->ptr = (const uint8_t *)PyUnicode_AsUTF8AndSize(string, &len);
    text->len = (size_t)len;
    return text->ptr != NULL;
}

static PyObject *head_of(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (count != 5 || !PyBytes_Check(args[3]))
        return PyErr_Format(PyExc_TypeError, "a head is an id, a type, a session, a payload of bytes and a chunk's length");
    Span type, session = {0};
    if (!borrow_text(args[1], &type) || (args[2] != Py_None && !borrow_text(args[2], &session))) return NULL;
    unsigned long long id = PyLong_AsUnsignedLongLong(args[0]);
    if (PyErr_Occurred()) return NULL;
    size_t chunk_len = PyLong_AsSize_t(args[4]), payload_len = (size_t)PyBytes_GET_SIZE(args[3]), first = 20;
    if (PyErr_Occurred()) return NULL;
    char digits[20];
    do digits[--first] = (char)('0' + id % 10);
    while (id /= 10);
    size_t meta_len = sizeof "{\"id\":,\"payload\":,\"session\":,\"type\":}" - 1 + sizeof digits - first +
                      (session.ptr ? quoted_length(session) : sizeof "null" - 1) + quoted_length(type);
    Layout layout = layout_of(type, (Span){(const uint8_t *)PyBytes_AS_STRING(args[3]), payload_len}, 5 + meta_len);
    meta_len += layout.text.len;
    size_t len = 5 + meta_len + layout.attachments.len + chunk_len;
    if (chunk_len > UINT32_MAX || len > UINT32_MAX)
        return PyErr_Format(PyExc_OverflowError, "a frame's length does not fit its four bytes");
    PyObject *head = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(HEADER + meta_len + layout.attachments.len));
    if (!head) return NULL;
    uint8_t *at = (uint8_t *)PyBytes_AS_STRING(head);
    put_big_endian(at, len);
    at[4] = (uint8_t)layout.class;
    put_big_endian(at + 5, meta_len);
    at = put(PUT_LITERAL(at + HEADER, "{\"id\":"), digits + first, sizeof digits - first);
    at = put(PUT_LITERAL(at, ",\"payload\":"), layout.text.ptr, layout.text.len);
    at = PUT_LITERAL(at, ",\"session\":");
    at = session.ptr ? put_quoted(at, session) : PUT_LITERAL(at, "null");
    at = PUT_LITERAL(put_quoted(PUT_LITERAL(at, ",\"type\":"), type), "}");
    if (layout.attachments.len) put(at, layout.attachments.ptr, layout.attachments.len);
    return head;
}

PyMODINIT_FUNC PyInit__framing(void) {
    static PyMethodDef functions[] = {{"head_of", (PyCFunction)(void (*)(void))head_of, METH_FASTCALL, NULL}, {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "telo_abi.protocol._framing", .m_size = -1,
                                     .m_methods = functions};
    if (!(FramingError = PyErr_NewException("telo_abi.protocol.framing.FramingError", NULL, NULL))) return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddType(module, &ReaderType) < 0 || PyModule_AddObjectRef(module, "FramingError", FramingError) < 0))
        Py_CLEAR(module);
#ifdef Py_GIL_DISABLED
    if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
