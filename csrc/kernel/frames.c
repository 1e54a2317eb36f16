#include "frames.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>

#ifndef MSG_NOSIGNAL
#define MSG_NOSIGNAL 0 /* macOS: the relay ignores SIGPIPE. */
#endif

static size_t read_fully(int fd, uint8_t *into, size_t len) {
    size_t done = 0;
    while (done < len) {
        ssize_t got = recv(fd, into + done, len - done, MSG_WAITALL);
        if (got > 0) done += (size_t)got;
        else if (got == 0 || errno != EINTR) break;
    }
    return done;
}

static size_t big_endian(const uint8_t *at) { return (size_t)at[0] << 24 | (size_t)at[1] << 16 | (size_t)at[2] << 8 | at[3]; }

static void put_big_endian(uint8_t *at, size_t value) {
    for (int i = 0; i < 4; i++) at[i] = (uint8_t)(value >> (24 - 8 * i));
}

const char *frame_parse(Frame *frame, size_t len, bool extended) {
    uint8_t class = frame->body[0];
    size_t meta_len = big_endian(frame->body + 1);
    Envelope envelope;
    frame->names = NULL;
    bool is_extended = extended && class == EXTENDED_FRAME;
    if (class != MESSAGE_FRAME && class != DATA_FRAME && !is_extended) return "its class is neither 1 nor 2";
    if (meta_len > len - 5) return "its metaLength exceeds its length";
    const char *fault = envelope_read((Span){frame->body + 5, meta_len}, &envelope, &frame->names);
    if (fault) return fault;
    Span data = {class == DATA_FRAME ? frame->body + 5 + meta_len : NULL, len - 5 - meta_len};
    if (class == MESSAGE_FRAME && data.len) return "a message frame has bytes after its meta";
    if (class == DATA_FRAME && !span_is(envelope.type, "Channel.Data")) return "only Channel.Data is a data frame";
    if (is_extended && span_is(envelope.type, "Channel.Data")) return "Channel.Data is not an extended frame";
    if (is_extended && data.len) {
        /* The text moves up to the attachments, over the rest of the envelope, which has been copied. */
        uint8_t *zero = frame->body + 4 + meta_len;
        envelope.payload.ptr = memmove(zero - envelope.payload.len, envelope.payload.ptr, envelope.payload.len);
        *zero = 0;
        envelope.payload.len += 1 + data.len;
        data.len = 0;
    }
    frame->message = (TeloMessage){envelope.id, buffer_of(envelope.type), buffer_of(envelope.session),
                                   buffer_of(envelope.payload), buffer_of(data)};
    return NULL;
}

Frame *frame_read(int fd, bool extended, const char **fault) {
    static const char truncated[] = "the stream ended inside a frame";
    uint8_t prefix[4];
    size_t got = read_fully(fd, prefix, sizeof prefix);
    if (got < sizeof prefix) return *fault = got ? truncated : NULL, NULL;
    size_t len = big_endian(prefix);
    Frame *frame = NULL;
    *fault = length_fault(len, EXTENDED_FRAME, extended);
    /* The stated length is believed only as far as its bytes have come. */
    for (size_t held = 0, room; !*fault && held < len; held = room) {
        room = held ? 2 * held : MAX_FRAME_LENGTH;
        if (room > len) room = len;
        Frame *larger = realloc(frame, sizeof *frame + room);
        if (!larger) *fault = "there is no memory to read it";
        else if (read_fully(fd, (frame = larger)->body + held, room - held) < room - held) *fault = truncated;
        else *fault = length_fault(len, frame->body[0], extended);
    }
    if (*fault) return free(frame), NULL;
    if (!(*fault = frame_parse(frame, len, extended))) return frame;
    frame_free(frame);
    return NULL;
}

void frame_free(Frame *frame) {
    free(frame->names);
    free(frame);
}

static const char *write_fully(int fd, struct iovec *parts, size_t count) {
    while (count) {
        ssize_t sent = sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = count & 7}, MSG_NOSIGNAL);
        if (sent < 0 && errno == EINTR) continue;
        if (sent < 0) return errno == EAGAIN ? "the kernel has stopped reading" : "the connection has closed";
        for (; count && (size_t)sent >= parts->iov_len; parts++, count--) sent -= (ssize_t)parts->iov_len;
        if (count) parts->iov_base = (char *)parts->iov_base + sent, parts->iov_len -= (size_t)sent;
    }
    return NULL;
}

const char *frame_write(int fd, const TeloMessage *message, bool extended) {
    uint8_t head[64];
    size_t opening = (size_t)snprintf((char *)head + 9, sizeof head - 9, "{\"id\":%" PRIu64 ",\"payload\":", message->id);
    char *session = message->session.ptr ? json_quote(span_in(message->session)) : text_of("null");
    char *type = json_quote(span_in(message->type));
    char *tail = session && type ? text_of(",\"session\":%s,\"type\":%s}", session, type) : NULL;
    const char *fault = "there is no memory to write a frame";
    if (tail) {
        Layout layout = layout_of(span_in(message->type), span_in(message->payload), 5 + opening + strlen(tail));
        TeloBuf data = layout.class == EXTENDED_FRAME ? buffer_of(layout.attachments) : message->chunk;
        size_t meta_len = opening + layout.text.len + strlen(tail), len = 5 + meta_len + data.len;
        put_big_endian(head, len);
        head[4] = (uint8_t)layout.class;
        put_big_endian(head + 5, meta_len);
        struct iovec parts[] = {{head, 9 + opening}, {message->payload.ptr, layout.text.len}, {tail, strlen(tail)},
                                {data.ptr, data.len}};
        fault = !length_fault(len, layout.class, extended) ? write_fully(fd, parts, 4)
                : extended ? "the controller sent more than fits a 512 MiB frame"
                           : "the controller sent more than fits a 16 MiB frame";
    }
    free(session), free(type), free(tail);
    return fault;
}
