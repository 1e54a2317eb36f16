/* Just enough JSON, with libc only, to take an envelope apart and to write an error payload.
 *
 * A span is found by its brackets and quotes alone. Whoever reads it validates it. */
#ifndef TELO_JSON_H
#define TELO_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const uint8_t *ptr;
    size_t len;
} Span;

Span span_of(const char *text);
bool span_is(Span span, const char *text);

/* Steps through an object or array: set `rest` to its text, and call until the result is not 1.
 * 0 is its end, and -1 malformed text. `name` is a member's name, still quoted; pass NULL for an array. */
typedef struct {
    Span rest;
    bool begun;
} JsonCursor;
int json_next(JsonCursor *cursor, Span *name, Span *value);

/* The value of a member whose name is written without escapes. Its `ptr` is NULL if there is none. */
Span json_member(Span object, const char *name);

/* Reads the escape after a backslash into `*out` as UTF-8, moving both on. A lone surrogate takes three bytes,
 * which no strict UTF-8 reader accepts. */
bool json_unescape(const uint8_t **at, const uint8_t *end, uint8_t **out);

/* A quoted string's content, in `out`, which has room for `quoted.len` bytes. False if it is not a string. */
bool json_unquote(Span quoted, uint8_t *out, size_t *len);

/* The escape that the typed frame writes for a quote, a backslash or a control character. At most 6 bytes. */
uint8_t *json_escape(uint8_t *out, uint8_t byte);

/* `text` as a terminated JSON string, from malloc. Bytes that are not UTF-8 become U+FFFD. */
char *json_quote(Span text);

/* printf into memory from malloc, or NULL. */
char *text_of(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* {"error":{"code":...,"message":...}}, from malloc. */
char *json_failure(const char *code, Span message);

#endif
