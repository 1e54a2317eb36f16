/* The meta region of a frame (§3.2), read without touching its payload. */
#ifndef TELO_ENVELOPE_H
#define TELO_ENVELOPE_H

#include "json.h"

#define MAX_FRAME_LENGTH (16u << 20)
/* Of an extended frame, and of a payload on the ABI, after Session.Extend. */
#define MAX_EXTENDED_LENGTH (512u << 20)
#define EXTEND "Session.Extend"
#define MAX_CHUNK (8u << 20)
#define MAX_ID ((UINT64_C(1) << 53) - 1)

enum { MESSAGE_FRAME = 1, DATA_FRAME = 2, EXTENDED_FRAME = 3 };

typedef struct {
    uint64_t id;
    Span type, session, payload; /* a NULL `session.ptr` is the null session */
} Envelope;

/* NULL, or why this is not an envelope. `payload` points into `meta`; `type` and `session` into `*names`, which
 * the caller frees in either case. */
const char *envelope_read(Span meta, Envelope *envelope, uint8_t **names);

/* NULL, or why a frame may not be this long. `class` is EXTENDED_FRAME while it is not known. */
const char *length_fault(size_t len, int class, bool extended);

/* How a payload is framed: its JSON text goes in the meta, and its attachments, without the 0x00 before them, after it. */
typedef struct {
    int class;
    Span text, attachments;
} Layout;

/* `around` counts what the frame's length has besides the payload and the chunk. */
Layout layout_of(Span type, Span payload, size_t around);

#endif
