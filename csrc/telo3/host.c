/* telo3-host: loads a telo-3 library as a released kernel does, and calls its slots for the development kernel.
 *
 *     telo3-host ARTIFACT FD
 *
 * Each message on the socket is a Head, in this machine's byte order, and then its JSON. The other end is
 * telo_abi/testing/telo3.py. Every call has a thread of its own, so that a cancellation can reach it.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../common/runtime.h"

enum { REGISTER, CREATE, INVOKE, SNAPSHOT, DESTROY, CANCEL };

typedef struct {
    uint64_t id;
    uint64_t what; /* The slot in a request. In an answer, 1 if it failed. */
    uint64_t handle;
    uint64_t len;
} Head;

typedef struct Call {
    struct Call *next;
    bool cancelled;
    Head head;
    uint8_t text[];
} Call;

static const Telo3Controller *controller;
static int peer;
static Call *calls;
/* Guards `calls` and each `cancelled`: a call is freed only once it is off the list. */
static pthread_mutex_t listing = PTHREAD_MUTEX_INITIALIZER;
/* Keeps the bytes of one answer together. */
static pthread_mutex_t answering = PTHREAD_MUTEX_INITIALIZER;

static _Noreturn void die(const char *why) {
    fprintf(stderr, "telo3-host: %s\n", why);
    _exit(1);
}

static bool transfer(void *bytes, size_t len, bool sending) {
    for (uint8_t *at = bytes; len;) {
        ssize_t count = sending ? write(peer, at, len) : read(peer, at, len);
        if (count < 0 && errno == EINTR) continue;
        if (count <= 0) return false;
        at += count, len -= (size_t)count;
    }
    return true;
}

static int32_t resolve_type(void *ctx, const uint8_t *name, size_t len, TeloBuf *out) {
    (void)ctx, (void)name, (void)len;
    char *why = strdup("the development kernel resolves no type for generation 3");
    *out = why ? (TeloBuf){(uint8_t *)why, strlen(why), strlen(why) + 1} : (TeloBuf){0};
    return 1;
}

static bool is_cancelled(void *call) {
    pthread_mutex_lock(&listing);
    bool cancelled = ((Call *)call)->cancelled;
    pthread_mutex_unlock(&listing);
    return cancelled;
}

static void free_ours(TeloBuf buffer) { free(buffer.ptr); }

static void *serve(void *given) {
    Call *call = given;
    Telo3Host host = {call, resolve_type, is_cancelled, free_ours};
    void *handle = (void *)(uintptr_t)call->head.handle;
    TeloBuf out = {0};
    bool failed;
    switch (call->head.what) {
    case REGISTER: failed = controller->register_(&out); break;
    case CREATE: failed = !(handle = controller->create(call->text, call->head.len, &host, &out)); break;
    case INVOKE: failed = controller->invoke(handle, call->text, call->head.len, &host, &out); break;
    case SNAPSHOT: failed = controller->snapshot(handle, &out); break;
    case DESTROY: failed = controller->destroy(handle, &out); break;
    default: die("there is no such slot");
    }
    Head answer = {call->head.id, failed, (uintptr_t)handle, out.len};
    pthread_mutex_lock(&answering);
    if (transfer(&answer, sizeof answer, true)) transfer(out.ptr, out.len, true);
    pthread_mutex_unlock(&answering);
    if (out.ptr) controller->free(out);

    pthread_mutex_lock(&listing);
    Call **link = &calls;
    while (*link != call) link = &(*link)->next;
    *link = call->next;
    pthread_mutex_unlock(&listing);
    free(call);
    return NULL;
}

static void cancel(uint64_t id) {
    pthread_mutex_lock(&listing);
    for (Call *call = calls; call; call = call->next)
        if (call->head.id == id) call->cancelled = true;
    pthread_mutex_unlock(&listing);
}

static void begin(Call *call) {
    pthread_mutex_lock(&listing);
    call->next = calls, calls = call;
    pthread_mutex_unlock(&listing);
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, call) || pthread_detach(thread)) die("cannot start a thread");
}

int main(int argc, char **argv) {
    if (argc != 3 || fcntl(peer = atoi(argv[2]), F_SETFD, FD_CLOEXEC)) die("usage: telo3-host ARTIFACT FD");
    signal(SIGPIPE, SIG_IGN);
    const Telo3Controller *(*entry)(void);
    void *library = dlopen(argv[1], RTLD_LAZY | RTLD_LOCAL);
    if (!library || !(*(void **)&entry = dlsym(library, "telo_controller__default"))) die(dlerror());
    if ((controller = entry())->abi_version != 3) die("that library is not of generation 3");

    for (Head head; transfer(&head, sizeof head, false);) {
        if (head.what == CANCEL) {
            cancel(head.id);
            continue;
        }
        Call *call = head.len < SIZE_MAX / 2 ? calloc(1, sizeof *call + head.len) : NULL;
        if (!call) die("out of memory");
        call->head = head;
        if (!transfer(call->text, head.len, false)) break;
        begin(call);
    }
    /* Not `exit`, whose handlers would run beneath any call that is still in Python. */
    _exit(0);
}
