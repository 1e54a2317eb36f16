/* A kernel of generation 3, which shares no header with the code that it tests.
 *
 *     host3 ARTIFACT STEP...
 *
 * A step is `create MANIFEST`, `invoke INPUT`, `cancelled INPUT`, `snapshot`, `destroy` or `reload`, and each but
 * the last prints a line: {"ok":...} or {"error":...}. A step acts on the newest instance.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct {
    uint8_t *ptr;
    size_t len, cap;
} Buf;

typedef struct {
    void *ctx;
    int32_t (*resolve_type)(void *ctx, const uint8_t *name, size_t len, Buf *out);
    bool (*is_cancelled)(void *ctx);
    void (*free)(Buf);
} Host;

typedef struct {
    uint32_t abi_version;
    int32_t (*register_)(Buf *err);
    void *(*create)(const uint8_t *manifest, size_t len, const Host *, Buf *err);
    int32_t (*invoke)(void *handle, const uint8_t *input, size_t len, const Host *, Buf *out);
    int32_t (*snapshot)(void *handle, Buf *out);
    int32_t (*destroy)(void *handle, Buf *err);
    void (*free)(Buf);
} Controller;

_Static_assert(offsetof(Host, free) == 24 && offsetof(Controller, free) == 48, "the published offsets");

static void *library;
static const Controller *controller;
static bool cancelling;

static void die(const char *why) {
    fprintf(stderr, "host3: %s\n", why);
    exit(1);
}

static int32_t resolve_type(void *ctx, const uint8_t *name, size_t len, Buf *out) {
    (void)ctx, (void)name, (void)len;
    *out = (Buf){(uint8_t *)strdup("no types"), 8, 9};
    return 1;
}

static bool is_cancelled(void *ctx) { return (void)ctx, cancelling; }

static void free_ours(Buf buffer) { free(buffer.ptr); }

/* What one call borrows. It is unreadable afterwards, so keeping a pointer to it is a crash. */
typedef struct {
    Host host;
    size_t len;
    uint8_t text[];
} LentThread;

static LentThread *lend(const char *text) {
    size_t len = strlen(text);
    LentThread *loan = mmap(NULL, sizeof *loan + len + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (loan == MAP_FAILED) die("out of memory");
    *loan = (LentThread){{NULL, resolve_type, is_cancelled, free_ours}, len};
    memcpy(loan->text, text, len);
    loan->text[len] = '!'; /* There is no terminator. */
    return loan;
}

static void take_back(LentThread *loan) { mprotect(loan, sizeof *loan + loan->len + 1, PROT_NONE); }

static void print(bool ok, Buf buffer) {
    printf("{\"%s\":%.*s}\n", ok ? "ok" : "error", buffer.len ? (int)buffer.len : 4,
           buffer.len ? (const char *)buffer.ptr : "null");
    fflush(stdout);
    controller->free(buffer);
}

/* An `err` buffer is not freed after a success, so it must not have been filled. */
static void print_verdict(bool ok, Buf err) {
    if (ok && (err.ptr || err.len)) die("a success filled its err buffer");
    print(ok, err);
}

static void *call_register(void *unused) {
    Buf err = {0};
    if (controller->register_(&err) != 0) print(false, err), exit(1);
    if (err.ptr) die("register filled its err buffer");
    return unused;
}

/* The released kernel registers once for each thread that uses a library. */
static void load(const char *artifact) {
    const Controller *(*entry)(void);
    if (!(library = dlopen(artifact, RTLD_LAZY | RTLD_LOCAL))) die(dlerror());
    if (!(*(void **)&entry = dlsym(library, getenv("HOST3_SYMBOL") ? getenv("HOST3_SYMBOL") : "telo_controller__default"))) die(dlerror());
    if ((controller = entry())->abi_version != 3) die("ERR_CONTROLLER_INVALID: the version is not 3");
    pthread_t other;
    call_register(NULL);
    if (pthread_create(&other, NULL, call_register, NULL) || pthread_join(other, NULL)) die("no thread");
}

static void unload(void) {
    if (dlclose(library)) die(dlerror());
}

int main(int argc, char **argv) {
    if (argc < 2) die("usage: host3 ARTIFACT STEP...");
    load(argv[1]);
    void *handle = NULL;
    for (char **step = argv + 2; *step; step++) {
        Buf out = {0};
        bool ok, creating = !strcmp(*step, "create");
        cancelling = !strcmp(*step, "cancelled");
        if (!strcmp(*step, "reload")) {
            unload(), load(argv[1]);
        } else if (!strcmp(*step, "snapshot")) {
            ok = controller->snapshot(handle, &out) == 0;
            print(ok, out);
        } else if (!strcmp(*step, "destroy")) {
            ok = controller->destroy(handle, &out) == 0;
            print_verdict(ok, out);
        } else if (step[1] && (creating || cancelling || !strcmp(*step, "invoke"))) {
            LentThread *loan = lend(*++step);
            if (creating) ok = (handle = controller->create(loan->text, loan->len, &loan->host, &out)) != NULL;
            else ok = controller->invoke(handle, loan->text, loan->len, &loan->host, &out) == 0;
            take_back(loan);
            (creating ? print_verdict : print)(ok, out);
        } else {
            die("that is not a step");
        }
    }
    unload();
    return 0;
}
