/* cgo cannot call a function pointer, nor take an exported function's address. */
#include <dlfcn.h>
#include <stdlib.h>

#include "_cgo_export.h"

static const TeloController *table;

static void on_free(TeloBuf buffer) { free(buffer.ptr); }
static void on_release(void *ctx) { (void)ctx; }

void *carrier_open(const char *path, TeloBuf *out) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    TeloEntry entry = library ? (TeloEntry)dlsym(library, TELO_ENTRY_SYMBOL) : NULL;
    if (!entry || (table = entry())->abi_version != TELO_ABI_VERSION) return NULL;
    TeloHost host = {TELO_ABI_VERSION, sizeof host, NULL, (void *)onRequest, (void *)onNotify, (void *)onRespond,
                     (void *)onRefuse, on_free, on_release};
    return table->open(&host, out);
}

int32_t carrier_request(void *self, TeloMessage message, TeloBuf *out) {
    return table->request(self, &message, TELO_MAY_BLOCK, out);
}

int32_t carrier_close(void *self, TeloBuf *out) { return table->close(self, 10000, out); }

void carrier_free(TeloBuf buffer) {
    if (buffer.ptr) table->free(buffer);
}
