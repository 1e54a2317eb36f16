#include "host.h"

void say(char *line) {
    printf("%s\n", line);
    fflush(stdout);
    free(line);
}

static char *serve(Kernel *kernel, void *user, const TeloMessage *message, bool is_request) {
    (void)kernel, (void)user;
    if (span_is(span_in(message->type), "Dispatch.Detach"))
        return strdup("{\"ok\":{\"task\":\"t1\",\"context\":{\"cancellation\":{\"source\":\"c2\"}}}}");
    if (span_is(span_in(message->type), "Effect.Register")) return strdup("{\"ok\":{\"effect\":\"e1\"}}");
    return is_request ? strdup("{\"ok\":{}}") : NULL;
}

/* Frees `payload`. */
static char *must(Kernel *kernel, const char *type, const char *session, char *payload) {
    char *answer = kernel_ask(kernel, type, session, payload, TELO_MAY_BLOCK);
    if (!json_member(span_of(answer), "ok").ptr) fprintf(stderr, "%s: %s\n", type, answer), _exit(3);
    free(payload);
    return answer;
}

Kernel *open_session(const char *artifact) {
    char *failure;
    Kernel *kernel = kernel_open(artifact, serve, NULL, &failure);
    if (!kernel) return say(failure), NULL;
    free(must(kernel, "Session.Hello", NULL, strdup(HELLO)));
    free(must(kernel, "Session.Open", "s1", strdup("{\"session\":\"s1\"}")));
    return kernel;
}

void create(Kernel *kernel, const char *name) {
    char *bound = must(kernel, "Controller.Bind", "s1", text_of(BIND, name));
    Span handle = json_member(json_member(span_of(bound), "ok"), "controller");
    free(must(kernel, "Controller.Create", "s1", text_of(CREATE, (int)handle.len, handle.ptr, name, name)));
    free(bound);
}

char *invoke(Kernel *kernel, const char *name, const char *inputs, uint32_t flags) {
    char *payload = text_of(INVOKE, name, inputs);
    char *answer = kernel_ask(kernel, "Controller.Invoke", "s1", payload, flags);
    free(payload);
    return answer;
}

void close_cleanly(Kernel *kernel) {
    char *stragglers = kernel_close(kernel, 30000);
    if (stragglers) fprintf(stderr, "%s\n", stragglers), _exit(3);
}

typedef struct {
    pthread_t thread;
    int number;
    atomic_int *missing;
    void (*body)(int);
} Runner;

static void *run(void *argument) {
    Runner *runner = argument;
    for (--*runner->missing; *runner->missing;) sched_yield();
    runner->body(runner->number);
    return NULL;
}

void together(int count, void (*body)(int)) {
    atomic_int missing = count;
    Runner runners[count];
    for (int i = 0; i < count; i++) {
        runners[i] = (Runner){.number = i, .missing = &missing, .body = body};
        CHECK(pthread_create(&runners[i].thread, NULL, run, &runners[i]) == 0);
    }
    for (int i = 0; i < count; i++) pthread_join(runners[i].thread, NULL);
}
