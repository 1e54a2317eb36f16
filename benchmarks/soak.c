/* soak ARTIFACT DIVISOR: long use leaves nothing behind. It fails if memory grows by 5 MiB after the warm-up, or if a
 * thread or a descriptor is left, or anything is still live in the dispatcher. Linux only. */
#include <dirent.h>

#include "host.h"

static const char *artifact;
static Kernel *kernel;

static void ask(const char *type, const char *session, char *payload) {
    char *answer = kernel_ask(kernel, type, session, payload, TELO_MAY_BLOCK);
    if (!json_member(span_of(answer), "ok").ptr) fprintf(stderr, "%s: %s\n", type, answer), exit(1);
    free(answer), free(payload);
}

/* Each has a source of its own. Some observe it, and some of those are signalled too late. */
static void invocation(long number) {
    const char *name = number % 50 ? "echo" : number % 100 ? "echo_async" : "observe";
    ask("Controller.Invoke", "s1",
        text_of("{\"context\":{\"cancellation\":{\"source\":\"s%ld\"}},\"inputs\":[%ld],\"instance\":\"%s\"}", number, number, name));
    char *signal = number % 20 ? NULL : text_of("{\"session\":\"s1\",\"source\":\"s%ld\"}", number);
    CHECK(!signal || kernel_tell(kernel, "Cancellation.Signal", "s1", signal, (Span){0}));
    free(signal);
}

static void cycle(long number) {
    char *id = text_of("i%ld", number);
    ask("Controller.Create", "s1", text_of(CREATE, 7, "\"ctrl1\"", id, id));
    ask("Controller.Init", "s1", text_of("{\"instance\":\"%s\"}", id));
    ask("Controller.Destroy", "s1", text_of("{\"instance\":\"%s\"}", id));
    free(id);
}

static void session(long number) {
    char *id = text_of("session%ld", number);
    ask("Session.Open", id, text_of("{\"session\":\"%s\"}", id));
    ask("Controller.Bind", id, text_of(BIND, "echo"));
    ask("Controller.Create", id, text_of(CREATE, 7, "\"ctrl1\"", "left", "left"));
    ask("Session.Close", id, text_of("{\"session\":\"%s\"}", id));
    free(id);
}

static void carrier(long number) {
    Kernel *other = open_session(artifact);
    create(other, "echo_async");
    free(invoke(other, "echo_async", "1", number & TELO_MAY_BLOCK));
    close_cleanly(other);
    kernel_drop(other);
}

static void call_once(int number) { (void)number, ask("Controller.Invoke", "s1", text_of(INVOKE, "echo", "1")); }
static void thread(long number) { (void)number, together(1, call_once); }

static long entries(const char *path) {
    long count = 0;
    DIR *folder = opendir(path);
    while (readdir(folder)) count++;
    return closedir(folder), count;
}

static double resident_mib(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(fscanf(file, "%*s %ld", &pages) == 1);
    return fclose(file), (double)pages * (double)getpagesize() / (1 << 20);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*step)(long);
        long count;
    } phases[] = {{"invocations", invocation, 5000000}, {"create-and-destroy cycles", cycle, 100000},
                  {"sessions", session, 10000},         {"carriers", carrier, 1000},
                  {"calling threads", thread, 10000}};
    CHECK(argc == 3);
    artifact = argv[1];
    carrier(0);
    usleep(200000);
    long threads = entries("/proc/self/task"), descriptors = entries("/proc/self/fd"), number = 0;
    kernel = open_session(artifact);
    create(kernel, "Keeper"), create(kernel, "echo"), create(kernel, "echo_async"), create(kernel, "observe"), create(kernel, "live");
    double warm = 0;
    for (int measured = 0; measured < 2; measured++) {
        warm = resident_mib();
        for (size_t i = 0; i < sizeof phases / sizeof *phases; i++) {
            long count = phases[i].count / (measured ? atol(argv[2]) : 50);
            for (long each = 0; each < count; each++) phases[i].step(number++);
            if (measured) say(text_of("%9ld %-26s %+.2f MiB since the warm-up", count, phases[i].name, resident_mib() - warm));
        }
    }
    CHECK(resident_mib() - warm < 5);
    char *live = invoke(kernel, "live", "null", 0);
    if (strcmp(live, "{\"ok\":{\"result\":{\"calls\":1,\"instances\":5,\"sessions\":1}}}")) return say(live), 1;
    close_cleanly(kernel);
    /* A thread of the first carrier may still have been ending when they were counted. */
    for (int wait = 0; wait < 1500 && entries("/proc/self/task") > threads; wait++) usleep(20000);
    CHECK(entries("/proc/self/task") <= threads && entries("/proc/self/fd") == descriptors);
    say(strdup("no thread, descriptor or handle is left"));
    return 0;
}
