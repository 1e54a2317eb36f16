/* What a loader gets from `attach_1`. Private, but frozen: an editable bundle's loader outlives an upgrade. */
#ifndef TELO_RUNTIME_H
#define TELO_RUNTIME_H

#include <stdlib.h>

#include "../../include/telo_abi.h"
#include "json.h"

#define INCOMPATIBLE "ERR_CONTROLLER_HOST_INCOMPATIBLE"
#define VIOLATION "ERR_CONTROLLER_PROTOCOL_VIOLATION"
#define EXITED "ERR_CONTROLLER_HOST_EXITED"
#define FORKED "this process was forked after Python started, and has none of its threads; exec, or use the parent"
#define OUR_STACK ((size_t)16 << 20)

/* Generation 3's host table. */
typedef struct Telo3Host {
    void *ctx;
    int32_t (*resolve_type)(void *ctx, const uint8_t *name, size_t len, TeloBuf *out);
    bool (*is_cancelled)(void *ctx);
    void (*free)(TeloBuf buffer);
} Telo3Host;

/* And its controller's. */
typedef struct {
    uint32_t abi_version;
    int32_t (*register_)(TeloBuf *err);
    void *(*create)(const uint8_t *manifest, size_t len, const Telo3Host *host, TeloBuf *err);
    int32_t (*invoke)(void *handle, const uint8_t *input, size_t len, const Telo3Host *host, TeloBuf *out);
    int32_t (*snapshot)(void *handle, TeloBuf *out);
    int32_t (*destroy)(void *handle, TeloBuf *err);
    void (*free)(TeloBuf buffer);
} Telo3Controller;

typedef struct {
    void *(*open)(const char *bundle, const TeloHost *host, TeloBuf *out);
    int32_t (*request)(void *self, const TeloMessage *message, uint32_t flags, TeloBuf *out);
    int32_t (*notify)(void *self, const TeloMessage *message, TeloBuf *out);
    int32_t (*respond)(void *self, const TeloMessage *message, TeloBuf *out);
    int32_t (*close)(void *self, uint32_t timeout_ms, TeloBuf *out);
    /* One slot of generation 3, by name. `create` sets `*handle`. */
    int32_t (*serve3)(const char *bundle, const char *slot, uintptr_t *handle, Span input, const Telo3Host *host,
                      TeloBuf *out);
} TeloRuntime;

/* Every buffer that we hand out comes from malloc, so freeing one needs nothing of Python. */
static inline int32_t fail_with(TeloBuf *out, char *payload) {
    if (out) *out = (TeloBuf){(uint8_t *)payload, span_of(payload).len, 0};
    else free(payload);
    return TELO_ERR;
}

static inline int32_t fail(TeloBuf *out, const char *code, const char *message) {
    return fail_with(out, json_failure(code, span_of(message ? message : "out of memory")));
}

/* Generation 3's error is the same object, without the wrapper. */
static inline int32_t fail3(TeloBuf *out, const char *code, const char *message) {
    char *quoted = json_quote(span_of(message ? message : "out of memory"));
    char *payload = quoted ? text_of("{\"code\":\"%s\",\"message\":%s}", code, quoted) : NULL;
    free(quoted);
    return fail_with(out, payload);
}

#endif
