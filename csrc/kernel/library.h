/* Opening a telo-6 artifact. */
#ifndef TELO_LIBRARY_H
#define TELO_LIBRARY_H

#include "../../include/telo_abi.h"
#include "../common/json.h"

typedef struct {
    void *handle; /* dlopen's */
    const TeloController *table;
    void *self;
} Library;

/* Loads the file and opens one carrier instance. NULL, or an error payload from malloc. */
char *library_open(Library *library, const char *path, const TeloHost *host);

/* What a slot left in `out`, as terminated text from malloc. The buffer goes back to the library. */
char *library_take(const Library *library, TeloBuf out);

/* The member of an error payload, such as "message", as terminated text from malloc. */
char *error_member(const char *payload, const char *name);

static inline TeloBuf buffer_of(Span span) { return (TeloBuf){(uint8_t *)span.ptr, span.len, 0}; }
static inline Span span_in(TeloBuf buffer) { return (Span){buffer.ptr, buffer.len}; }

#endif
