/* The meta region of a frame (§3.2), read without touching its payload. */
#ifndef TELO_ENVELOPE_H
#define TELO_ENVELOPE_H

#include "json.h"

#define MAX_FRAME_LENGTH (16u << 20)
#define MAX_CHUNK (8u << 20)
#define MAX_ID ((UINT64_C(1) << 53) - 1)

typedef struct {
    uint64_t id;
    Span type, session, payload; /* a NULL `session.ptr` is the null session */
} Envelope;

/* NULL, or why this is not an envelope. `payload` points into `meta`; `type` and `session` into `*names`, which
 * the caller frees in either case. */
const char *envelope_read(Span meta, Envelope *envelope, uint8_t **names);

#endif
