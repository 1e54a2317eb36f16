/* The frames of §3.1, on a blocking stream socket. */
#ifndef TELO_FRAMES_H
#define TELO_FRAMES_H

#include "../common/envelope.h"
#include "library.h"

/* A message with the memory that it points into. */
typedef struct Frame {
    TeloMessage message;
    uint8_t *names;
    struct Frame *next; /* its holder's to use */
    uint8_t body[];
} Frame;

/* In each of these, `extended` says whether Session.Extend has been read. */

/* NULL at the end of the stream, or with `*fault` set if the frame is refused. */
Frame *frame_read(int fd, bool extended, const char **fault);
void frame_free(Frame *frame);

/* Takes apart the `len` bytes of a frame's body, which follow its length. NULL, or why it is refused. */
const char *frame_parse(Frame *frame, size_t len, bool extended);

/* NULL, or why it could not be written. The caller keeps writers apart. */
const char *frame_write(int fd, const TeloMessage *message, bool extended);

#endif
