/* The benchmarks' native kernel. It takes one command a line, with tabs between words, and prints one line for each.
 *
 *     driver ARTIFACT          ask TYPE PAYLOAD | tell TYPE PAYLOAD CHUNK_SIZE | seen
 *                              time PEER COUNT WINDOW THREADS TYPE PAYLOAD, where PEER is 0 for the vtable, or glue's address
 *     driver --time COMMAND... prints the command's nanoseconds and peak KiB
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "library.h"

/* Returns the answer's length, or 0 if it will come through `done`. */
typedef size_t (*Glue)(const char *payload, size_t len, char *out, void (*done)(const char *, size_t));

static Library library;
static sem_t room; /* one for each call that may still be sent */
static _Thread_local uint64_t last_id;
static atomic_bool printing;
static atomic_long notices;
static _Atomic(const void *) last_chunk;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static TeloMessage message_of(const char *type, const char *payload) {
    const char *session = strcmp(type, "Session.Hello") && strcmp(type, "Session.Extend") ? "s1" : NULL;
    return (TeloMessage){last_id += 2, buffer_of(span_of(type)), buffer_of(span_of(session)), buffer_of(span_of(payload)), {0}};
}

static void check(const char *answer, size_t len) {
    if (printing) printf("%.*s\n", (int)len, answer);
    else if (len < 5 || memcmp(answer, "{\"ok\"", 5) != 0) fprintf(stderr, "%.*s\n", (int)len, answer), exit(1);
}

static void done(const char *answer, size_t len) { check(answer, len), sem_post(&room); }

/* Replicas register an effect. The only other request is Value.Expand, of an expression that calls the instance `function`. */
static int32_t on_request(void *ctx, const TeloMessage *message, uint32_t flags, TeloBuf *out) {
    (void)ctx;
    if (span_is(span_in(message->type), "Effect.Register"))
        return *out = buffer_of(span_of(strdup("{\"ok\":{\"effect\":\"e1\"}}"))), TELO_OK;
    TeloMessage call = message_of("Callable.Call", "{\"args\":{\"x\":1},\"instance\":\"function\"}");
    TeloBuf answer = {0};
    if (library.table->request(library.self, &call, flags, &answer) != TELO_OK) exit(1);
    static const char before[] = "{\"ok\":{\"result\"", after[] = "{\"ok\":{\"value\"";
    if (memcmp(answer.ptr, before, sizeof before - 1) != 0) exit(1);
    *out = (TeloBuf){malloc(answer.len), answer.len - 1, 0};
    memcpy(mempcpy(out->ptr, after, sizeof after - 1), answer.ptr + sizeof before - 1, answer.len - (sizeof before - 1));
    library.table->free(answer);
    return TELO_OK;
}

static int32_t on_notify(void *ctx, const TeloMessage *message, TeloBuf *out) {
    (void)ctx, (void)out;
    if (message->chunk.len) last_chunk = message->chunk.ptr;
    notices++;
    return TELO_OK;
}

static int32_t on_respond(void *ctx, const TeloMessage *message, TeloBuf *out) {
    (void)ctx, (void)out;
    return done((const char *)message->payload.ptr, message->payload.len), TELO_OK;
}

static void on_refuse(void *ctx, const uint8_t *text, size_t len) { (void)ctx, fprintf(stderr, "%.*s\n", (int)len, text), exit(1); }
static void on_free(TeloBuf buffer) { free(buffer.ptr); }
static void on_release(void *ctx) { (void)ctx; }

/* True if it was answered inline. */
static inline bool send_one(Glue glue, TeloMessage *message) {
    if (glue) {
        char answer[1024];
        size_t len = glue((const char *)message->payload.ptr, message->payload.len, answer, done);
        return len && (check(answer, len), true);
    }
    TeloBuf out = {0};
    message->id = last_id += 2;
    if (library.table->request(library.self, message, TELO_MAY_BLOCK, &out) == TELO_PENDING) return false;
    check((const char *)out.ptr, out.len);
    library.table->free(out);
    return true;
}

static struct {
    Glue glue;
    long count, window;
    const char *type, *payload;
} run;

static void *send_all(void *first_id) {
    if (first_id) last_id = (uintptr_t)first_id;
    TeloMessage message = message_of(run.type, run.payload);
    long in_flight = 0;
    for (long i = 0; i < run.count; i++)
        if ((in_flight += !send_one(run.glue, &message)) == run.window) sem_wait(&room), in_flight--;
    while (in_flight--) sem_wait(&room);
    return NULL;
}

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

/* Prints the mean of a batch, and then the p99 of as many calls timed one by one. */
static void time_calls(int threads) {
    pthread_t other;
    double began = now();
    if (threads == 2) pthread_create(&other, NULL, send_all, (void *)((uintptr_t)1 << 40));
    send_all(NULL);
    if (threads == 2) pthread_join(other, NULL);
    double mean = (now() - began) / (double)(run.count * threads), *each = calloc((size_t)run.count, sizeof *each);
    TeloMessage message = message_of(run.type, run.payload);
    for (long i = 0; i < run.count && run.window * threads == 1; i++) {
        began = now();
        if (!send_one(run.glue, &message)) sem_wait(&room);
        each[i] = now() - began;
    }
    qsort(each, (size_t)run.count, sizeof *each, ascending);
    printf("[%.1f,%.1f]\n", mean, each[run.count * 99 / 100]);
    free(each);
}

static int time_command(char **command) {
    struct rusage usage;
    int status;
    double began = now();
    pid_t child = fork();
    if (!child) dup2(2, 1), execv(*command, command), _exit(127);
    wait4(child, &status, 0, &usage);
    printf("[%.0f,%ld]\n", now() - began, usage.ru_maxrss);
    return status != 0;
}

static void obey(char **words) {
    printing = strcmp(words[0], "ask") == 0;
    if (printing) {
        TeloMessage message = message_of(words[1], words[2]);
        if (!send_one(NULL, &message)) sem_wait(&room);
    } else if (strcmp(words[0], "tell") == 0) {
        TeloMessage message = message_of(words[1], words[2]);
        size_t size = (size_t)atol(words[3]);
        message.chunk = (TeloBuf){calloc(1, size + 1), size, 0};
        printf("%d\n", library.table->notify(library.self, &message, &(TeloBuf){0}));
        free(message.chunk.ptr);
    } else if (strcmp(words[0], "seen") == 0) {
        printf("[%ld,%zu]\n", (long)notices, (size_t)last_chunk);
    } else {
        run.glue = (Glue)strtoull(words[1], NULL, 10);
        run.count = atol(words[2]), run.window = atol(words[3]), run.type = words[5], run.payload = words[6];
        time_calls(atoi(words[4]));
    }
}

int main(int argc, char **argv) {
    if (argc > 2) return time_command(argv + 2);
    TeloHost host = {TELO_ABI_VERSION, sizeof host, NULL, on_request, on_notify, on_respond, on_refuse, on_free, on_release};
    sem_init(&room, 0, 0);
    char *failure = library_open(&library, argv[1], &host), *line = NULL;
    if (failure) return fprintf(stderr, "%s\n", failure), 1;
    for (size_t size; getline(&line, &size, stdin) > 0; fflush(stdout)) {
        char *words[7], *rest = line;
        for (int i = 0; i < 7; i++) words[i] = strsep(&rest, "\t\n");
        obey(words);
    }
    return 0;
}
