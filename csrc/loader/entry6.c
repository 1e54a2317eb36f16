/* The library that a telo-6 kernel opens. */
#include "process.h"
#include "start.h"

static char *check_table(const TeloHost *host) {
    if (!host) return text_of("`open` was given no host table");
    if (host->abi_version != TELO_ABI_VERSION)
        return text_of("the kernel's table is of generation %u, and this library is of generation %d. Bundle the"
                       " controller for that kernel, with `telo-py bundle --abi`.", host->abi_version, TELO_ABI_VERSION);
    if (host->size < sizeof *host)
        return text_of("the kernel's table has %u bytes, not %zu. Set its `size` to sizeof(TeloHost).", host->size,
                       sizeof *host);
    const char *empty = !host->request   ? "request"
                        : !host->notify  ? "notify"
                        : !host->respond ? "respond"
                        : !host->refuse  ? "refuse"
                        : !host->free    ? "free"
                        : !host->release ? "release"
                                         : NULL;
    return empty ? text_of("the `%s` slot of the kernel's table is NULL. Fill every slot.", empty) : NULL;
}

static void *open_slot(const TeloHost *host, TeloBuf *out) {
    char *failure = check_table(host);
    const TeloRuntime *runtime = failure ? NULL : attach(&failure);
    if (runtime) return runtime->open(bundle_folder(), host, out);
    fail(out, INCOMPATIBLE, failure);
    free(failure);
    return NULL;
}

static int32_t unopened(TeloBuf *out) { return fail(out, VIOLATION, "`self` is not something that `open` returned"); }

static int32_t request_slot(void *self, const TeloMessage *message, uint32_t flags, TeloBuf *out) {
    const TeloRuntime *runtime = attached();
    return runtime && self ? runtime->request(self, message, flags, out) : unopened(out);
}

static int32_t notify_slot(void *self, const TeloMessage *message, TeloBuf *out) {
    const TeloRuntime *runtime = attached();
    return runtime && self ? runtime->notify(self, message, out) : unopened(out);
}

static int32_t respond_slot(void *self, const TeloMessage *message, TeloBuf *out) {
    const TeloRuntime *runtime = attached();
    return runtime && self ? runtime->respond(self, message, out) : unopened(out);
}

static int32_t close_slot(void *self, uint32_t timeout_ms, TeloBuf *out) {
    const TeloRuntime *runtime = attached();
    return runtime && self ? runtime->close(self, timeout_ms, out) : unopened(out);
}

static void free_slot(TeloBuf buffer) { free(buffer.ptr); }

__attribute__((visibility("default"))) const TeloController *telo_controller__default(void) {
    static const TeloController table = {
        TELO_ABI_VERSION, sizeof table, open_slot, request_slot, notify_slot, respond_slot, close_slot, free_slot,
    };
    return &table;
}
