/* The library that a released, generation-3 kernel opens. */
#define telo_controller__default telo6_entry /* The header declares that name with generation 6's type. */
#include "process.h"
#include "start.h"
#undef telo_controller__default

static int32_t serve(const char *slot, uintptr_t *handle, Span input, const Telo3Host *host, TeloBuf *out) {
    char *failure = NULL;
    const TeloRuntime *runtime = attached() ? attached() : attach(&failure);
    if (runtime) return runtime->serve3(bundle_folder(), slot, handle, input, host, out);
    fail3(out, INCOMPATIBLE, failure);
    free(failure);
    return TELO_ERR;
}

static int32_t register_slot(TeloBuf *err) { return serve("register", &(uintptr_t){0}, (Span){0}, NULL, err); }

/* `slot` is "create", or "create#" and the controller's name. */
static void *create(const char *slot, const uint8_t *manifest, size_t len, const Telo3Host *host, TeloBuf *err) {
    uintptr_t handle = 0;
    return serve(slot, &handle, (Span){manifest, len}, host, err) == TELO_OK ? (void *)handle : NULL;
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

#define ENTRY(name, create_as)                                                                                \
    static void *create_##name(const uint8_t *manifest, size_t len, const Telo3Host *host, TeloBuf *err) {    \
        return create(create_as, manifest, len, host, err);                                                   \
    }                                                                                                         \
    __attribute__((visibility("default"))) const Telo3Controller *telo_controller__##name(void) {             \
        static const Telo3Controller table = {                                                                \
            3, register_slot, create_##name, invoke_slot, snapshot_slot, destroy_slot, free_slot,             \
        };                                                                                                    \
        return &table;                                                                                        \
    }

ENTRY(default, "create")

/* A kernel turns the fragment #Name into the symbol telo_controller__Name. Bundling has no compiler, so it
 * writes each controller's name over one of these spares, in the symbol and in the text (bundle/symbols.py). */
#ifdef __ELF__
#define NAMED(name) ENTRY(name, "create#" #name)
#define SPARE(n) NAMED(spare##n##_________________________________________________________)
#define EIGHT(n) SPARE(n##0) SPARE(n##1) SPARE(n##2) SPARE(n##3) SPARE(n##4) SPARE(n##5) SPARE(n##6) SPARE(n##7)
EIGHT(0) EIGHT(1) EIGHT(2) EIGHT(3) EIGHT(4) EIGHT(5) EIGHT(6) EIGHT(7)
#endif
