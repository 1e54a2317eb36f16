#include "library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static char *incompatible(char *explanation) {
    char *payload = json_failure("ERR_CONTROLLER_HOST_INCOMPATIBLE", span_of(explanation));
    free(explanation);
    return payload;
}

char *library_open(Library *library, const char *path, const TeloHost *host) {
    /* A bare name would be looked for on the library path. */
    char *file = text_of("%s%s", strchr(path, '/') ? "" : "./", path);
    *library = (Library){dlopen(file, RTLD_NOW | RTLD_LOCAL), NULL, NULL};
    free(file);
    if (!library->handle) return incompatible(text_of("cannot load the artifact: %s", dlerror()));
    TeloEntry entry;
    *(void **)&entry = dlsym(library->handle, TELO_ENTRY_SYMBOL);
    if (!entry) return incompatible(text_of("%s does not export " TELO_ENTRY_SYMBOL, path));
    library->table = entry();
    if (library->table->abi_version != TELO_ABI_VERSION || library->table->size < sizeof(TeloController))
        return incompatible(text_of("%s is of generation %u, and this kernel of generation %d", path,
                                    library->table->abi_version, TELO_ABI_VERSION));
    TeloBuf out = {0};
    library->self = library->table->open(host, &out);
    return library->self ? NULL : library_take(library, out);
}

char *library_take(const Library *library, TeloBuf out) {
    char *text = malloc(out.len + 1);
    if (!text) abort();
    if (out.len) memcpy(text, out.ptr, out.len);
    text[out.len] = 0;
    library->table->free(out);
    return text;
}

char *error_member(const char *payload, const char *name) {
    Span quoted = json_member(json_member(span_of(payload), "error"), name);
    size_t len = 0;
    uint8_t *text = malloc(quoted.len + 1);
    if (!text) abort();
    text[json_unquote(quoted, text, &len) ? len : 0] = 0;
    return (char *)text;
}
