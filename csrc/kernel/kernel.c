#define _GNU_SOURCE
#include "kernel.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define VIOLATION "ERR_CONTROLLER_PROTOCOL_VIOLATION"

typedef struct Pending {
    const TeloMessage *request;
    char *answer;
    pthread_cond_t answered;
    struct Pending *next;
} Pending;

struct Kernel {
    Library library;
    KernelHandler handler;
    void *user;
    atomic_uint_fast64_t next_id;
    atomic_int owners; /* the caller, and the controller until `release` */
    /* Guards `pending` and the setting of `cause`. Never held across a call into the controller. */
    pthread_mutex_t lock;
    Pending *pending;
    _Atomic(char *) cause;
};

/* Takes over `payload`. The first cause wins, and every waiter wakes to it. */
static void terminate(Kernel *kernel, char *payload) {
    pthread_mutex_lock(&kernel->lock);
    if (kernel->cause) free(payload);
    else kernel->cause = payload;
    for (Pending *each = kernel->pending; each; each = each->next) pthread_cond_signal(&each->answered);
    pthread_mutex_unlock(&kernel->lock);
}

static int32_t hand_over(char *payload, int32_t status, TeloBuf *out) {
    *out = buffer_of(span_of(payload));
    return status;
}

static int32_t terminal(Kernel *kernel, TeloBuf *out) { return hand_over(strdup(kernel->cause), TELO_ERR, out); }

static int32_t on_request(void *ctx, const TeloMessage *message, uint32_t flags, TeloBuf *out) {
    Kernel *kernel = ctx;
    (void)flags;
    if (kernel->cause) return terminal(kernel, out);
    return hand_over(kernel->handler(kernel, kernel->user, message, true), TELO_OK, out);
}

static int32_t on_notify(void *ctx, const TeloMessage *message, TeloBuf *out) {
    Kernel *kernel = ctx;
    if (kernel->cause) return terminal(kernel, out);
    free(kernel->handler(kernel, kernel->user, message, false));
    return TELO_OK;
}

static bool same(TeloBuf a, TeloBuf b) { return a.len == b.len && (!a.len || memcmp(a.ptr, b.ptr, a.len) == 0); }

static int32_t on_respond(void *ctx, const TeloMessage *message, TeloBuf *out) {
    Kernel *kernel = ctx;
    pthread_mutex_lock(&kernel->lock);
    Pending *asked = kernel->pending;
    while (asked && asked->request->id != message->id) asked = asked->next;
    bool expected = asked && !asked->answer && !kernel->cause && same(asked->request->type, message->type) &&
                    same(asked->request->session, message->session);
    if (expected) {
        asked->answer = strndup((const char *)message->payload.ptr, message->payload.len);
        pthread_cond_signal(&asked->answered);
    }
    pthread_mutex_unlock(&kernel->lock);
    if (expected) return TELO_OK;
    terminate(kernel, json_failure(VIOLATION, span_of("the controller answered a request that is not outstanding")));
    return terminal(kernel, out);
}

static void on_refuse(void *ctx, const uint8_t *text, size_t len) { terminate(ctx, json_failure(VIOLATION, (Span){text, len})); }

static void on_free(TeloBuf buffer) { free(buffer.ptr); }

static void on_release(void *ctx) {
    Kernel *kernel = ctx;
    if (--kernel->owners) return;
    pthread_mutex_destroy(&kernel->lock);
    free(kernel->cause);
    free(kernel);
}

Kernel *kernel_open(const char *path, KernelHandler handler, void *user, char **failure) {
    Kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel) abort();
    kernel->handler = handler, kernel->user = user, kernel->owners = 2;
    pthread_mutex_init(&kernel->lock, NULL);
    TeloHost host = {TELO_ABI_VERSION, sizeof host, kernel, on_request, on_notify, on_respond, on_refuse, on_free, on_release};
    if (!(*failure = library_open(&kernel->library, path, &host))) return kernel;
    kernel->owners = 1;
    kernel_drop(kernel);
    return NULL;
}

static TeloMessage message_of(Kernel *kernel, const char *type, const char *session, const char *payload) {
    return (TeloMessage){atomic_fetch_add(&kernel->next_id, 2), buffer_of(span_of(type)), buffer_of(span_of(session)),
                         buffer_of(span_of(payload)), {0}};
}

char *kernel_ask(Kernel *kernel, const char *type, const char *session, const char *payload, uint32_t flags) {
    if (kernel->cause) return strdup(kernel->cause);
    TeloMessage message = message_of(kernel, type, session, payload);
    Pending asked = {&message, NULL, PTHREAD_COND_INITIALIZER, NULL};
    /* Recorded first, since the answer may come before the slot returns. */
    pthread_mutex_lock(&kernel->lock);
    asked.next = kernel->pending, kernel->pending = &asked;
    pthread_mutex_unlock(&kernel->lock);
    TeloBuf out = {0};
    int32_t status = kernel->library.table->request(kernel->library.self, &message, flags, &out);
    char *inline_answer = status == TELO_PENDING ? NULL : library_take(&kernel->library, out);
    if (status != TELO_OK && status != TELO_PENDING) terminate(kernel, inline_answer);
    pthread_mutex_lock(&kernel->lock);
    while (status == TELO_PENDING && !asked.answer && !kernel->cause) pthread_cond_wait(&asked.answered, &kernel->lock);
    Pending **link = &kernel->pending;
    while (*link != &asked) link = &(*link)->next;
    *link = asked.next;
    pthread_mutex_unlock(&kernel->lock);
    pthread_cond_destroy(&asked.answered);
    return status == TELO_OK ? inline_answer : asked.answer ? asked.answer : strdup(kernel->cause);
}

bool kernel_tell(Kernel *kernel, const char *type, const char *session, const char *payload, Span chunk) {
    TeloMessage message = message_of(kernel, type, session, payload);
    TeloBuf out = {0};
    message.chunk = buffer_of(chunk);
    if (!kernel->cause && kernel->library.table->notify(kernel->library.self, &message, &out) != TELO_OK)
        terminate(kernel, library_take(&kernel->library, out));
    return !kernel->cause;
}

char *kernel_close(Kernel *kernel, uint32_t timeout_ms) {
    TeloBuf out = {0};
    terminate(kernel, json_failure("ERR_CONTROLLER_HOST_EXITED", span_of("the carrier instance was closed")));
    int32_t status = kernel->library.table->close(kernel->library.self, timeout_ms, &out);
    return status == TELO_OK ? NULL : library_take(&kernel->library, out);
}

void kernel_drop(Kernel *kernel) {
    if (kernel->library.handle) dlclose(kernel->library.handle);
    on_release(kernel);
}
