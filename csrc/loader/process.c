/* Each bundle has its own copy of the loader, opened RTLD_LOCAL and exporting one symbol, so the copies cannot
 * meet by name. Instead each marks its image, and all use the state of the first marked image in load order.
 * A loader is never unloaded, so that choice never changes. */
#define _GNU_SOURCE
#include "process.h"

#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef __APPLE__
#include <mach-o/dyld.h>
#include <mach-o/getsect.h>

__attribute__((used, section("__DATA,__telo_process1"))) static Process ours = {.lock = PTHREAD_MUTEX_INITIALIZER};

Process *shared_process(void) {
    for (uint32_t i = 0; i < _dyld_image_count(); i++) {
        const struct mach_header_64 *header = (const struct mach_header_64 *)_dyld_get_image_header(i);
        unsigned long size;
        uint8_t *state = header ? getsectiondata(header, "__DATA", "__telo_process1", &size) : NULL;
        if (state) return (Process *)(void *)state;
    }
    return &ours;
}
#else
#include <link.h>

__attribute__((used, visibility("hidden"))) Process telo_process = {.lock = PTHREAD_MUTEX_INITIALIZER};

typedef struct {
    uint32_t name_size, content_size, type;
    char name[8];
    int32_t distance; /* from here to the state, which needs no relocation */
} Note;

__asm__(".pushsection .note.telo, \"a\", %note\n"
        ".balign 4\n.long 8, 4, 1\n.asciz \"teloabi\"\n.long telo_process - .\n"
        ".popsection");

static int find_note(struct dl_phdr_info *image, size_t size, void *result) {
    static const Note mark = {8, 4, 1, "teloabi", 0};
    (void)size;
    for (const ElfW(Phdr) *segment = image->dlpi_phdr; segment < image->dlpi_phdr + image->dlpi_phnum; segment++) {
        if (segment->p_type != PT_NOTE) continue;
        char *notes = (char *)(image->dlpi_addr + segment->p_vaddr);
        for (size_t at = 0; at + sizeof mark <= segment->p_memsz; at += 4) {
            Note *note = (Note *)(void *)(notes + at);
            if (memcmp(note, &mark, sizeof mark - sizeof mark.distance) != 0) continue;
            *(uintptr_t *)result = (uintptr_t)&note->distance + (uintptr_t)(intptr_t)note->distance;
            return 1;
        }
    }
    return 0;
}

Process *shared_process(void) {
    uintptr_t first = (uintptr_t)&telo_process;
    dl_iterate_phdr(find_note, &first);
    return (Process *)first;
}
#endif

static char *folder;

const char *bundle_folder(void) { return folder; }

/* Now, since the kernel may have opened us by a relative path and may change directory before `open`. */
__attribute__((constructor)) static void on_load(void) {
    Dl_info image;
    if (!dladdr((void *)&folder, &image) || !(folder = realpath(image.dli_fname, NULL))) return;
    *strrchr(folder, '/') = 0;
#ifdef __APPLE__
    /* Elsewhere the linker's -z nodelete pins us. */
    dlopen(image.dli_fname, RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD | RTLD_NODELETE);
#endif
}
