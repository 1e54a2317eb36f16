/* The payloads of tagged scalars. Each has exactly one spelling. */
#include "codec.h"

static const char BASE64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

static PyObject *refuse(const char *expected) { return PyErr_Format(PyExc_ValueError, "expected %s", expected); }

bool read_magnitude(Span text, uint64_t *value) {
    *value = 0;
    for (size_t i = 0; i < text.len; i++) {
        uint8_t digit = (uint8_t)(text.ptr[i] - '0');
        if (digit > 9 || __builtin_mul_overflow(*value, 10, value) || __builtin_add_overflow(*value, digit, value))
            return false;
    }
    return text.len == 1 || (text.len && text.ptr[0] != '0');
}

static PyObject *read_int(Span text) {
    size_t negative = text.len && text.ptr[0] == '-';
    uint64_t value;
    if (!read_magnitude((Span){text.ptr + negative, text.len - negative}, &value) || value - negative > INT64_MAX)
        return refuse("the decimal digits of a 64-bit int");
    return PyLong_FromLongLong(negative ? -(long long)(value - 1) - 1 : (long long)value);
}

static PyObject *read_uint(Span text) {
    uint64_t value;
    if (!read_magnitude(text, &value)) return refuse("the decimal digits of a 64-bit uint");
    return PyObject_CallFunction(imports.UInt, "K", (unsigned long long)value);
}

static PyObject *read_special_double(Span text) {
    if (span_is(text, "NaN")) return PyFloat_FromDouble(NAN);
    if (span_is(text, "Infinity")) return PyFloat_FromDouble(INFINITY);
    if (span_is(text, "-Infinity")) return PyFloat_FromDouble(-INFINITY);
    if (span_is(text, "-0")) return PyFloat_FromDouble(-0.0);
    return refuse("NaN, Infinity, -Infinity or -0; every other double is a bare number");
}

static inline int sextet(uint8_t byte) {
    return byte >= 'a' && byte <= 'z'   ? byte - 'a' + 26
           : byte >= 'A' && byte <= 'Z' ? byte - 'A'
           : byte >= '0' && byte <= '9' ? byte - '0' + 52
           : byte == '-'                ? 62
           : byte == '_'                ? 63
                                        : -1;
}

static PyObject *read_bytes(Span text) {
    static const char expected[] = "unpadded URL-safe base64 whose spare bits are zero";
    if (text.len % 4 == 1) return refuse(expected);
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(text.len * 3 / 4));
    if (!bytes) return NULL;
    char *out = PyBytes_AS_STRING(bytes);
    uint32_t held = 0, bits = 0;
    int faults = 0;
    for (size_t i = 0; i < text.len; i++) {
        int value = sextet(text.ptr[i]);
        faults |= value;
        held = held << 6 | (uint32_t)(value & 63);
        if ((bits += 6) >= 8) *out++ = (char)(held >> (bits -= 8));
    }
    if (faults >= 0 && !(held & ((1u << bits) - 1))) return bytes;
    Py_DECREF(bytes);
    return refuse(expected);
}

uint8_t *write_base64(uint8_t *out, Span data) {
    for (size_t i = 0; i < data.len; i += 3) {
        size_t taken = data.len - i < 3 ? data.len - i : 3;
        uint32_t group = (uint32_t)data.ptr[i] << 16 | (taken > 1 ? (uint32_t)data.ptr[i + 1] << 8 : 0) |
                         (taken > 2 ? data.ptr[i + 2] : 0u);
        for (size_t j = 0; j <= taken; j++) *out++ = (uint8_t)BASE64[group >> (18 - 6 * j) & 63];
    }
    return out;
}

PyObject *read_tagged(Span tag, Span text) {
    if (tag.len == 3 && memcmp(tag.ptr, "int", 3) == 0) return read_int(text);
    if (span_is(tag, "uint")) return read_uint(text);
    if (span_is(tag, "bytes")) return read_bytes(text);
    if (span_is(tag, "double")) return read_special_double(text);
    PyObject *type = span_is(tag, "google.protobuf.Timestamp")  ? imports.Timestamp
                     : span_is(tag, "google.protobuf.Duration") ? imports.Duration
                     : span_is(tag, "Telo.Url")                 ? imports.Url
                                                                : NULL;
    if (!type) return PyErr_Format(PyExc_LookupError, "the typed frame has no such tag");
    return PyObject_CallMethod(type, "_from_frame", "s#", text.ptr, (Py_ssize_t)text.len);
}
