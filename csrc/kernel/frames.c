#include "frames.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum { MESSAGE_FRAME = 1, DATA_FRAME = 2 };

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

const char *frame_parse(Frame *frame, size_t len) {
    uint8_t class = frame->body[0];
    size_t meta_len = big_endian(frame->body + 1);
    Envelope envelope;
    frame->names = NULL;
    if (class != MESSAGE_FRAME && class != DATA_FRAME) return "its class is neither 1 nor 2";
    if (meta_len > len - 5) return "its metaLength exceeds its length";
    const char *fault = envelope_read((Span){frame->body + 5, meta_len}, &envelope, &frame->names);
    if (fault) return fault;
    Span data = {class == DATA_FRAME ? frame->body + 5 + meta_len : NULL, len - 5 - meta_len};
    if (class == MESSAGE_FRAME && data.len) return "a message frame has bytes after its meta";
    if (class == DATA_FRAME && !span_is(envelope.type, "Channel.Data")) return "only Channel.Data is a data frame";
    frame->message = (TeloMessage){envelope.id, buffer_of(envelope.type), buffer_of(envelope.session),
                                   buffer_of(envelope.payload), buffer_of(data)};
    return NULL;
}

Frame *frame_read(int fd, const char **fault) {
    static const char truncated[] = "the stream ended inside a frame";
    uint8_t prefix[4];
    size_t got = read_fully(fd, prefix, sizeof prefix);
    if (got < sizeof prefix) return *fault = got ? truncated : NULL, NULL;
    size_t len = big_endian(prefix);
    if (len > MAX_FRAME_LENGTH) return *fault = "its length is above the limit of 16 MiB", NULL;
    if (len < 5) return *fault = "its length is below 5", NULL;
    Frame *frame = malloc(sizeof *frame + len);
    if (!frame) return *fault = "there is no memory to read it", NULL;
    frame->names = NULL;
    if (!(*fault = read_fully(fd, frame->body, len) < len ? truncated : frame_parse(frame, len))) return frame;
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

const char *frame_write(int fd, const TeloMessage *message) {
    uint8_t head[64];
    size_t opening = (size_t)snprintf((char *)head + 9, sizeof head - 9, "{\"id\":%" PRIu64 ",\"payload\":", message->id);
    char *session = message->session.ptr ? json_quote(span_in(message->session)) : text_of("null");
    char *type = json_quote(span_in(message->type));
    char *tail = session && type ? text_of(",\"session\":%s,\"type\":%s}", session, type) : NULL;
    const char *fault = "there is no memory to write a frame";
    if (tail) {
        size_t meta_len = opening + message->payload.len + strlen(tail), len = 5 + meta_len + message->chunk.len;
        put_big_endian(head, len);
        head[4] = span_is(span_in(message->type), "Channel.Data") ? DATA_FRAME : MESSAGE_FRAME;
        put_big_endian(head + 5, meta_len);
        struct iovec parts[] = {{head, 9 + opening}, {message->payload.ptr, message->payload.len}, {tail, strlen(tail)},
                                {message->chunk.ptr, message->chunk.len}};
        fault = len > MAX_FRAME_LENGTH ? "the controller sent more than fits a 16 MiB frame" : write_fully(fd, parts, 4);
    }
    free(session), free(type), free(tail);
    return fault;
}
