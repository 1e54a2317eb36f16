#include "envelope.h"

#include <stdlib.h>
#include <string.h>

static bool digit_at(const uint8_t *at, const uint8_t *end) { return at < end && *at >= '0' && *at <= '9'; }

/* Any spelling of a whole number from 0 to MAX_ID. strtod would follow the host's locale. */
static bool read_id(Span text, uint64_t *id) {
    const uint8_t *at = text.ptr, *end = at + text.len;
    bool negative = *at == '-', fraction = false;
    at += negative;
    if (!digit_at(at, end) || (*at == '0' && digit_at(at + 1, end))) return false;
    uint64_t value = 0;
    long scale = 0, zeros = 0; /* zeros that `value` has not been multiplied by yet */
    for (; digit_at(at, end) || (!fraction && at < end && *at == '.' && digit_at(at + 1, end)); at++) {
        if (*at == '.') {
            fraction = true;
            continue;
        }
        scale -= fraction;
        zeros++;
        if (*at == '0') continue;
        for (; zeros; zeros--)
            if ((value *= 10) > MAX_ID) return false;
        value += (uint64_t)(*at - '0');
    }
    if (at < end && (*at | 0x20) == 'e') {
        long sign = ++at < end && *at == '-' ? -1 : 1, exponent = 0;
        at += at < end && (*at == '-' || *at == '+');
        if (!digit_at(at, end)) return false;
        for (; digit_at(at, end); at++)
            if (exponent < 100000000) exponent = exponent * 10 + (*at - '0');
        scale += sign * exponent;
    }
    scale += zeros;
    if (at != end || (value && (negative || scale < 0))) return false;
    for (; value && value <= MAX_ID && scale > 0; scale--) value *= 10;
    *id = value;
    return value <= MAX_ID;
}

enum { ID, PAYLOAD, SESSION, TYPE, MEMBERS };

static int member_named(Span quoted) {
    static const char *const names[MEMBERS] = {"id", "payload", "session", "type"};
    uint8_t name[64];
    size_t len;
    if (quoted.len <= sizeof name && json_unquote(quoted, name, &len))
        for (int i = 0; i < MEMBERS; i++)
            if (span_is((Span){name, len}, names[i])) return i;
    return -1;
}

const char *envelope_read(Span meta, Envelope *envelope, uint8_t **names) {
    static const char members[] = "an envelope has exactly the members id, payload, session and type";
    Span found[MEMBERS] = {{0}}, name, value;
    JsonCursor cursor = {meta, false};
    int step, count = 0;
    *names = NULL;
    while ((step = json_next(&cursor, &name, &value)) == 1) {
        int member = member_named(name);
        if (member < 0 || found[member].ptr) return members;
        found[member] = value;
        count++;
    }
    if (step < 0) return "its meta is not a JSON object";
    if (count != MEMBERS) return members;
    *envelope = (Envelope){.payload = found[PAYLOAD]};
    if (!read_id(found[ID], &envelope->id)) return "its id is not a whole number from 0 to 2^53-1";
    uint8_t *room = *names = malloc(found[TYPE].len + found[SESSION].len);
    if (!room) return "there is no memory to read it";
    envelope->type.ptr = room;
    if (!json_unquote(found[TYPE], room, &envelope->type.len)) return "its type is not a string";
    if (span_is(found[SESSION], "null")) return NULL;
    envelope->session.ptr = room += envelope->type.len;
    return json_unquote(found[SESSION], room, &envelope->session.len) ? NULL : "its session is not a string or null";
}

const char *length_fault(size_t len, int class, bool extended) {
    if (len < 5) return "its length is below 5";
    if (len <= MAX_FRAME_LENGTH) return NULL;
    if (!extended || class != EXTENDED_FRAME) return "its length is above the limit of 16 MiB";
    return len > MAX_EXTENDED_LENGTH ? "its length is above the limit of 512 MiB" : NULL;
}

Layout layout_of(Span type, Span payload, size_t around) {
    if (span_is(type, "Channel.Data")) return (Layout){DATA_FRAME, payload, {0}};
    const uint8_t *zero = payload.len ? memchr(payload.ptr, 0, payload.len) : NULL;
    if (!zero) return (Layout){around + payload.len > MAX_FRAME_LENGTH ? EXTENDED_FRAME : MESSAGE_FRAME, payload, {0}};
    size_t text_len = (size_t)(zero - payload.ptr);
    return (Layout){EXTENDED_FRAME, {payload.ptr, text_len}, {zero + 1, payload.len - text_len - 1}};
}
