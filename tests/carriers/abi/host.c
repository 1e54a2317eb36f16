/* A native host that makes exactly the calls it is told to, and reports every call made into it.
 *
 *     host ARTIFACT FD
 *
 * Both directions of FD carry lines of words. Bytes are hex after an `x`, and `-` is a NULL buffer. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "telo_abi.h"

static FILE *reports;
/* What `request`, `notify` and `respond` of the host table return. */
static _Atomic int32_t statuses[3] = {TELO_PENDING, TELO_OK, TELO_OK};
static TeloBuf answers[3];

static uint64_t number(void) { return strtoull(strtok(NULL, " \n"), NULL, 10); }

static TeloBuf bytes(void) {
    const char *word = strtok(NULL, " \n");
    if (*word++ == '-') return (TeloBuf){0};
    TeloBuf buffer = {malloc(strlen(word) / 2 + 1), strlen(word) / 2, 0};
    for (size_t i = 0; i < 2 * buffer.len; i++)
        buffer.ptr[i / 2] = (uint8_t)((i & 1 ? buffer.ptr[i / 2] << 4 : 0) | (word[i] > '9' ? word[i] - 87 : word[i] - '0'));
    return buffer;
}

static void report(const char *event, uint64_t first, int64_t second, const TeloBuf *buffers, int count) {
    flockfile(reports);
    fprintf(reports, "%s %" PRIu64 " %" PRId64, event, first, second);
    for (const TeloBuf *buffer = buffers; count--; buffer++) {
        fputs(buffer->ptr ? " x" : " -", reports);
        for (size_t i = 0; i < 2 * buffer->len; i++)
            fputc("0123456789abcdef"[buffer->ptr[i / 2] >> (i & 1 ? 0 : 4) & 15], reports);
    }
    fputc('\n', reports);
    fflush(reports);
    funlockfile(reports);
}

static int32_t serve(int slot, const TeloMessage *message, uint32_t flags, TeloBuf *out) {
    static const char *const names[] = {"request", "notify", "respond"};
    int32_t status = statuses[slot];
    size_t len = answers[slot].len;
    if (len) *out = (TeloBuf){memcpy(malloc(len), answers[slot].ptr, len), len, 42};
    report(names[slot], message->id, flags,
           (TeloBuf[]){message->type, message->session, message->payload, message->chunk}, 4);
    return status;
}

/* An invocation to make, on a lent thread, from inside each `respond` whose id is below 100. Its id is 1000 more. */
static struct {
    const TeloController *table;
    void *self;
    TeloBuf payload;
} sequel;

static void follow(const TeloMessage *answer) {
    if (answer->id >= 100 || !sequel.table) return;
    TeloMessage message = *answer;
    TeloBuf out = {0};
    message.id += 1000, message.payload = sequel.payload;
    if (sequel.table->request(sequel.self, &message, TELO_MAY_BLOCK, &out) == TELO_OK)
        report("respond", message.id, 0, (TeloBuf[]){message.type, message.session, out}, 3);
    sequel.table->free(out);
}

static int32_t on_request(void *ctx, const TeloMessage *m, uint32_t flags, TeloBuf *out) { return (void)ctx, serve(0, m, flags, out); }
static int32_t on_notify(void *ctx, const TeloMessage *m, TeloBuf *out) { return (void)ctx, serve(1, m, 0, out); }
static int32_t on_respond(void *ctx, const TeloMessage *m, TeloBuf *out) { return (void)ctx, follow(m), serve(2, m, 0, out); }
static void on_refuse(void *ctx, const uint8_t *text, size_t len) { report("refuse", (uintptr_t)ctx, 0, &(TeloBuf){(uint8_t *)text, len, 0}, 1); }
static void on_release(void *ctx) { report("release", (uintptr_t)ctx, 0, NULL, 0); }
static void on_free(TeloBuf buffer) {
    report("free", buffer.cap, 0, NULL, 0);
    free(buffer.ptr);
}

static int32_t send_message(const TeloController *table, void *self, const char *slot, TeloBuf *out) {
    TeloMessage message = {.id = number()};
    uint32_t flags = (uint32_t)number();
    message.type = bytes(), message.session = bytes(), message.payload = bytes(), message.chunk = bytes();
    int32_t status = strcmp(slot, "request") == 0  ? table->request(self, &message, flags, out)
                     : strcmp(slot, "notify") == 0 ? table->notify(self, &message, out)
                                                   : table->respond(self, &message, out);
    free(message.type.ptr), free(message.session.ptr), free(message.payload.ptr), free(message.chunk.ptr);
    return status;
}

int main(int argc, char **argv) {
    void *library = argc == 3 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL, *self = NULL;
    if (!library) return fprintf(stderr, "%s\n", dlerror()), 2;
    const TeloController *table = ((TeloEntry)dlsym(library, TELO_ENTRY_SYMBOL))();
    FILE *commands = fdopen(atoi(argv[2]), "r");
    reports = fdopen(atoi(argv[2]), "w");
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, commands) > 0;) {
        const char *command = strtok(line, " \n");
        TeloBuf out = {0};
        int32_t status = TELO_OK;
        if (strcmp(command, "open") == 0) {
            TeloHost host = {0, 0, (void *)7, on_request, on_notify, on_respond, on_refuse, on_free, on_release};
            host.abi_version = (uint32_t)number();
            host.size = (uint32_t)(sizeof host - number());
            if (number()) host.refuse = NULL;
            status = (self = table->open(&host, &out)) ? TELO_OK : TELO_ERR;
        } else if (strcmp(command, "use") == 0) {
            self = (void *)(uintptr_t)number();
        } else if (strcmp(command, "answer") == 0) {
            uint64_t slot = number(), wanted = number();
            answers[slot] = bytes();
            statuses[slot] = (int32_t)wanted;
        } else if (strcmp(command, "follow") == 0) {
            sequel.payload = bytes(), sequel.self = self, sequel.table = table;
        } else if (strcmp(command, "close") == 0) {
            status = table->close(self, (uint32_t)number(), &out);
        } else {
            status = send_message(table, self, command, &out);
        }
        report("returned", (uintptr_t)self, status, &out, 1);
        table->free(out);
    }
    free(line);
    return 0;
}
