/* The relay's reader: a frame's body, and the envelope in it. */
#include <stdlib.h>
#include <string.h>

#include "frames.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len) {
    if (len < 5) return 0;
    Frame *frame = malloc(sizeof *frame + len);
    memcpy(frame->body, data, len);
    if (!frame_parse(frame, len, true)) {
        const TeloMessage *message = &frame->message;
        if (message->id > MAX_ID || message->payload.ptr < frame->body + 5 ||
            message->payload.ptr + message->payload.len + message->chunk.len > frame->body + len)
            abort();
        free(json_quote(span_in(message->type)));
        free(json_quote(span_in(message->session)));
    }
    frame_free(frame);
    return 0;
}
