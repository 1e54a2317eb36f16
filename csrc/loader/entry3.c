/* The library that a released, generation-3 kernel opens. */
#define telo_controller__default telo6_entry /* The header declares that name with generation 6's type. */
#include "process.h"
#include "start.h"
#undef telo_controller__default

typedef struct {
    uint32_t abi_version;
    int32_t (*register_)(TeloBuf *err);
    void *(*create)(const uint8_t *manifest, size_t len, const Telo3Host *host, TeloBuf *err);
    int32_t (*invoke)(void *handle, const uint8_t *input, size_t len, const Telo3Host *host, TeloBuf *out);
    int32_t (*snapshot)(void *handle, TeloBuf *out);
    int32_t (*destroy)(void *handle, TeloBuf *err);
    void (*free)(TeloBuf buffer);
} Telo3Controller;

static int32_t serve(const char *slot, uintptr_t *handle, Span input, const Telo3Host *host, TeloBuf *out) {
    char *failure = NULL;
    const TeloRuntime *runtime = attached() ? attached() : attach(&failure);
    if (runtime) return runtime->serve3(bundle_folder(), slot, handle, input, host, out);
    fail3(out, INCOMPATIBLE, failure);
    free(failure);
    return TELO_ERR;
}

static int32_t register_slot(TeloBuf *err) { return serve("register", &(uintptr_t){0}, (Span){0}, NULL, err); }

static void *create_slot(const uint8_t *manifest, size_t len, const Telo3Host *host, TeloBuf *err) {
    uintptr_t handle = 0;
    return serve("create", &handle, (Span){manifest, len}, host, err) == TELO_OK ? (void *)handle : NULL;
}

static int32_t invoke_slot(void *handle, const uint8_t *input, size_t len, const Telo3Host *host, TeloBuf *out) {
    return serve("invoke", &(uintptr_t){(uintptr_t)handle}, (Span){input, len}, host, out);
}

static int32_t snapshot_slot(void *handle, TeloBuf *out) {
    return serve("snapshot", &(uintptr_t){(uintptr_t)handle}, (Span){0}, NULL, out);
}

static int32_t destroy_slot(void *handle, TeloBuf *err) {
    return serve("destroy", &(uintptr_t){(uintptr_t)handle}, (Span){0}, NULL, err);
}

static void free_slot(TeloBuf buffer) { free(buffer.ptr); }

__attribute__((visibility("default"))) const Telo3Controller *telo_controller__default(void) {
    static const Telo3Controller table = {
        3, register_slot, create_slot, invoke_slot, snapshot_slot, destroy_slot, free_slot,
    };
    return &table;
}
