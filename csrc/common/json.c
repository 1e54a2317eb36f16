#include "json.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Span span_of(const char *text) { return (Span){(const uint8_t *)text, text ? strlen(text) : 0}; }

bool span_is(Span span, const char *text) {
    return span.ptr && span.len == strlen(text) && memcmp(span.ptr, text, span.len) == 0;
}

static bool is_space(uint8_t byte) { return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t'; }

static const uint8_t *skip_space(const uint8_t *at, const uint8_t *end) {
    while (at < end && is_space(*at)) at++;
    return at;
}

/* From an opening quote to just past its partner, or NULL. */
static const uint8_t *skip_string(const uint8_t *at, const uint8_t *end) {
    for (;;) {
        at = memchr(at + 1, '"', (size_t)(end - at - 1));
        if (!at) return NULL;
        const uint8_t *before = at;
        while (before[-1] == '\\') before--;
        if ((at - before) % 2 == 0) return at + 1;
    }
}

static const uint8_t *skip_value(const uint8_t *at, const uint8_t *end) {
    size_t depth = 0;
    while (at && at < end) {
        if (!depth && (*at == ',' || *at == '}' || *at == ']' || is_space(*at))) return at;
        if (*at == '"') {
            at = skip_string(at, end);
            continue;
        }
        depth += *at == '{' || *at == '[';
        depth -= *at == '}' || *at == ']';
        at++;
    }
    return NULL;
}

int json_next(JsonCursor *cursor, Span *name, Span *value) {
    if (!cursor->rest.len) return -1;
    const uint8_t *end = cursor->rest.ptr + cursor->rest.len, *at = skip_space(cursor->rest.ptr, end);
    const uint8_t opener = name ? '{' : '[', closer = name ? '}' : ']';
    if (!cursor->begun) {
        if (at == end || *at != opener) return -1;
        at = skip_space(at + 1, end);
    }
    if (at == end) return -1;
    if (*at == closer) return skip_space(at + 1, end) == end ? 0 : -1;
    if (cursor->begun) {
        if (*at != ',') return -1;
        at = skip_space(at + 1, end);
    }
    if (name) {
        const uint8_t *after = at < end && *at == '"' ? skip_string(at, end) : NULL;
        if (!after) return -1;
        *name = (Span){at, (size_t)(after - at)};
        at = skip_space(after, end);
        if (at == end || *at != ':') return -1;
        at = skip_space(at + 1, end);
    }
    const uint8_t *after = skip_value(at, end);
    if (!after || after == at) return -1;
    *value = (Span){at, (size_t)(after - at)};
    *cursor = (JsonCursor){{after, (size_t)(end - after)}, true};
    return 1;
}

Span json_member(Span object, const char *wanted) {
    JsonCursor cursor = {object, false};
    Span name, value;
    while (json_next(&cursor, &name, &value) == 1)
        if (span_is((Span){name.ptr + 1, name.len - 2}, wanted)) return value;
    return (Span){NULL, 0};
}

static int32_t hex4(const uint8_t *at, const uint8_t *end) {
    if (end - at < 4) return -1;
    int32_t unit = 0;
    for (int i = 0; i < 4; i++) {
        uint8_t letter = at[i] | 0x20;
        if (at[i] >= '0' && at[i] <= '9') unit = unit * 16 + (at[i] - '0');
        else if (letter >= 'a' && letter <= 'f') unit = unit * 16 + (letter - 'a' + 10);
        else return -1;
    }
    return unit;
}

static uint8_t *put_utf8(uint8_t *out, int32_t point) {
    static const uint8_t leads[] = {0x00, 0xC0, 0xE0, 0xF0};
    int trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (uint8_t)(leads[trailing] | point >> 6 * trailing);
    while (trailing--) *out++ = (uint8_t)(0x80 | (point >> 6 * trailing & 0x3F));
    return out;
}

bool json_unescape(const uint8_t **at, const uint8_t *end, uint8_t **out) {
    static const uint8_t plain[128] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                       ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    if (*at == end) return false;
    uint8_t letter = *(*at)++;
    if (letter != 'u') return letter < 128 && (*(*out)++ = plain[letter]) != 0;
    int32_t point = hex4(*at, end);
    if (point < 0) return false;
    *at += 4;
    if (point >> 10 == 0xD800 >> 10 && end - *at >= 6 && memcmp(*at, "\\u", 2) == 0) {
        int32_t low = hex4(*at + 2, end);
        if (low >= 0xDC00 && low <= 0xDFFF) {
            point = 0x10000 + ((point - 0xD800) << 10) + (low - 0xDC00);
            *at += 6;
        }
    }
    *out = put_utf8(*out, point);
    return true;
}

bool json_unquote(Span quoted, uint8_t *out, size_t *len) {
    if (quoted.len < 2 || quoted.ptr[0] != '"' || quoted.ptr[quoted.len - 1] != '"') return false;
    const uint8_t *at = quoted.ptr + 1, *end = quoted.ptr + quoted.len - 1;
    uint8_t *next = out;
    while (at < end) {
        uint8_t byte = *at++;
        if (byte < 0x20 || byte == '"') return false;
        if (byte != '\\') *next++ = byte;
        else if (!json_unescape(&at, end, &next)) return false;
    }
    *len = (size_t)(next - out);
    return true;
}

uint8_t *json_escape(uint8_t *out, uint8_t byte) {
    static const uint8_t letters[128] = {['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
                                         ['\n'] = 'n', ['\r'] = 'r',  ['\t'] = 't'};
    out[0] = '\\';
    if ((out[1] = letters[byte])) return out + 2;
    memcpy(out + 1, "u00", 3);
    out[4] = (uint8_t)('0' + (byte >> 4));
    out[5] = (uint8_t)"0123456789abcdef"[byte & 15];
    return out + 6;
}

/* The length of the UTF-8 sequence at `at`, or 0 if it is ill-formed. */
static size_t sequence_at(const uint8_t *at, size_t left) {
    if (*at < 0x80) return 1;
    size_t len = *at < 0xC2 ? 0 : *at < 0xE0 ? 2 : *at < 0xF0 ? 3 : *at < 0xF5 ? 4 : 0;
    if (!len || len > left) return 0;
    for (size_t i = 1; i < len; i++)
        if (at[i] >> 6 != 2) return 0;
    uint8_t least = *at == 0xE0 ? 0xA0 : *at == 0xF0 ? 0x90 : 0x80;
    uint8_t most = *at == 0xED ? 0x9F : *at == 0xF4 ? 0x8F : 0xBF;
    return at[1] >= least && at[1] <= most ? len : 0;
}

char *json_quote(Span text) {
    uint8_t *quoted = malloc(text.len * 6 + 3), *out = quoted;
    if (!quoted) return NULL;
    *out++ = '"';
    for (size_t i = 0; i < text.len;) {
        uint8_t byte = text.ptr[i];
        size_t len = sequence_at(text.ptr + i, text.len - i);
        if (byte < 0x20 || byte == '"' || byte == '\\') out = json_escape(out, byte);
        else if (!len) out = put_utf8(out, 0xFFFD);
        else out = (uint8_t *)memcpy(out, text.ptr + i, len) + len;
        i += len ? len : 1;
    }
    memcpy(out, "\"", 2);
    return (char *)quoted;
}

char *text_of(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int len = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = len < 0 ? NULL : malloc((size_t)len + 1);
    if (text) {
        va_start(arguments, format);
        vsnprintf(text, (size_t)len + 1, format, arguments);
        va_end(arguments);
    }
    return text;
}

char *json_failure(const char *code, Span message) {
    char *quoted = json_quote(message);
    char *payload = quoted ? text_of("{\"error\":{\"code\":\"%s\",\"message\":%s}}", code, quoted) : NULL;
    free(quoted);
    return payload;
}
