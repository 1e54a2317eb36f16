/* telo-abi-relay: serves a telo-6 artifact to a kernel that speaks frames. Payloads pass through unread. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "ending.h"
#include "frames.h"

/* What is left after the unwinding, to name what did not stop. */
#define LAST_SECONDS 2
#define STALL_SECONDS 30
#define MAX_LENT 256
#define LENT_STACK ((size_t)8 << 20)

static const char USAGE[] = "usage: telo-abi-relay ARTIFACT --fd N [--lend] [--report-fd M] [--unwind S]\n"
                            "  --fd N         an inherited stream socket, whose other end is the kernel\n"
                            "  --lend         make requests from a pool of threads, with TELO_MAY_BLOCK\n"
                            "  --report-fd M  write a line of JSON there for each refuse, failure and release\n"
                            "  --unwind S     how many seconds resources get to stop at the end; 10 by default\n";

static Library library;
static int connection = -1, reports = -1;
static bool lend;
static double unwind_seconds = 10;
static atomic_bool failed, extended;
/* Held while one frame is written, so that frames never mix. Nothing else is taken under it. */
static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;

static void report(const char *event, Span text) {
    char *quoted = json_quote(text);
    char *line = reports >= 0 ? text_of("{\"event\":\"%s\",\"text\":%s}\n", event, quoted)
                 : text.len   ? text_of("telo-abi-relay: %s: %.*s\n", event, (int)text.len, (const char *)text.ptr)
                              : NULL;
    if (line) ending_say(reports >= 0 ? reports : STDERR_FILENO, line);
    free(quoted), free(line);
}

/* Reported before the kernel can see the connection close. It ends the reader, which then closes the artifact. */
static void give_up(const char *event, Span text) {
    failed = true;
    report(event, text);
    shutdown(connection, SHUT_RDWR);
}

static int32_t send_frame(const TeloMessage *message, int32_t status, TeloBuf *out) {
    pthread_mutex_lock(&writing);
    const char *fault = frame_write(connection, message, extended);
    pthread_mutex_unlock(&writing);
    if (!fault) return status;
    shutdown(connection, SHUT_RDWR);
    if (out) *out = buffer_of(span_of(json_failure("ERR_CONTROLLER_HOST_EXITED", span_of(fault))));
    return TELO_ERR;
}

static int32_t on_request(void *ctx, const TeloMessage *message, uint32_t flags, TeloBuf *out) {
    (void)ctx, (void)flags;
    return send_frame(message, TELO_PENDING, out);
}

static int32_t on_one_way(void *ctx, const TeloMessage *message, TeloBuf *out) {
    (void)ctx;
    return send_frame(message, TELO_OK, out);
}

static void on_refuse(void *ctx, const uint8_t *text, size_t len) { (void)ctx, give_up("refuse", (Span){text, len}); }
static void on_free(TeloBuf buffer) { free(buffer.ptr); }
static void on_release(void *ctx) { (void)ctx, report("release", (Span){0}); }

/* A frame does not say whether it is answered, so the relay has to know this much of the message table. */
static bool is_notification(Span type) {
    static const char *const names[] = {"Cancellation.Signal", "Channel.Close",  "Channel.Credit",
                                        "Channel.Data",        "Channel.Open",   "Controller.SinkWrite",
                                        "Log.Threshold",       "Runtime.Exited", "Runtime.Started"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (span_is(type, names[i])) return true;
    return false;
}

static void deliver(Frame *frame, uint32_t flags) {
    TeloMessage message = frame->message;
    TeloBuf out = {0};
    bool is_response = message.id & 1, is_request = !is_response && !is_notification(span_in(message.type));
    int32_t status = is_request    ? library.table->request(library.self, &message, flags, &out)
                     : is_response ? library.table->respond(library.self, &message, &out)
                                   : library.table->notify(library.self, &message, &out);
    if (status == TELO_OK && is_request) {
        message.payload = out;
        send_frame(&message, TELO_OK, NULL);
    } else if (status == TELO_ERR) {
        shutdown(connection, SHUT_RDWR);
    } else if (status != (is_request ? TELO_PENDING : TELO_OK)) {
        give_up("violation", span_of("the artifact returned an unknown status"));
    }
    library.table->free(out);
    frame_free(frame);
}

/* A request is queued only for a thread that is free to take it, so none waits behind a blocked one. */
static struct {
    pthread_mutex_t lock; /* `unclaimed` is the idle threads less the queued frames, and is never negative */
    pthread_cond_t queued;
    Frame *first, **last;
    int threads, unclaimed;
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, &pool.first, 0, 0};

static void *lend_thread(void *unused) {
    pthread_mutex_lock(&pool.lock);
    for (;; pool.unclaimed++) {
        while (!pool.first) pthread_cond_wait(&pool.queued, &pool.lock);
        Frame *frame = pool.first;
        if (!(pool.first = frame->next)) pool.last = &pool.first;
        pthread_mutex_unlock(&pool.lock);
        deliver(frame, TELO_MAY_BLOCK);
        pthread_mutex_lock(&pool.lock);
    }
    return unused;
}

static bool add_thread(void) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, LENT_STACK);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    bool added = pool.threads < MAX_LENT && pthread_create(&thread, &attributes, lend_thread, NULL) == 0;
    pthread_attr_destroy(&attributes);
    pool.threads += added, pool.unclaimed += added;
    return added;
}

/* A pool thread gives no sign of when it has made its call, so only requests that need no order are lent. */
static bool hand_to_pool(Frame *frame) {
    Span type = span_in(frame->message.type);
    if (!lend || frame->message.id & 1 ||
        !(span_is(type, "Controller.Invoke") || span_is(type, "Controller.Provide") || span_is(type, "Callable.Call") ||
          span_is(type, "Controller.SinkFlushSync") || span_is(type, "Controller.Method")))
        return false;
    pthread_mutex_lock(&pool.lock);
    bool room = pool.unclaimed || add_thread();
    if (room) {
        pool.unclaimed--;
        frame->next = NULL;
        *pool.last = frame, pool.last = &frame->next;
        pthread_cond_signal(&pool.queued);
    }
    pthread_mutex_unlock(&pool.lock);
    return room;
}

/* The reader may be inside a slot for as long as native code holds the GIL. */
static void report_overdue(void) { report("close", span_of("the controller did not stop in time")); }

static bool read_descriptor(const char *text, int *fd) {
    char *end;
    long number = text ? strtol(text, &end, 10) : 0;
    if (number < 3 || number > 1 << 20 || *end || fcntl((int)number, F_SETFD, FD_CLOEXEC) < 0) return false;
    *fd = (int)number;
    return true;
}

static bool read_seconds(const char *text, double *seconds) {
    char *end;
    *seconds = text ? strtod(text, &end) : 0;
    return *seconds >= 0.001 && *seconds <= 86400 && !*end;
}

static const char *read_arguments(int argc, char **argv, const char **artifact) {
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--help") == 0) fputs(USAGE, stdout), exit(0);
        else if (strcmp(argv[i], "--lend") == 0) lend = true;
        else if (strcmp(argv[i], "--fd") == 0 || strcmp(argv[i], "--report-fd") == 0) {
            int *fd = strcmp(argv[i], "--fd") == 0 ? &connection : &reports;
            if (!read_descriptor(argv[++i], fd)) return "a descriptor must be open, and not a standard stream";
        } else if (strcmp(argv[i], "--unwind") == 0) {
            if (!read_seconds(argv[++i], &unwind_seconds)) return "--unwind takes from 0.001 to 86400 seconds";
        } else if (*argv[i] == '-' || *artifact) return "unexpected argument";
        else *artifact = argv[i];
    }
    if (!*artifact || connection < 0) return "an artifact and --fd are required";
    int on = 1;
    if (setsockopt(connection, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on) < 0) return "--fd is not a socket";
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){STALL_SECONDS, 0}, sizeof(struct timeval));
    fcntl(connection, F_SETFL, fcntl(connection, F_GETFL) & ~O_NONBLOCK);
    return NULL;
}

static void report_failure(const char *event, char *payload) {
    char *message = error_member(payload, "message");
    give_up(event, span_of(message));
    free(message), free(payload);
}

int main(int argc, char **argv) {
    signal(SIGPIPE, SIG_IGN);
    const char *artifact = NULL, *fault = read_arguments(argc, argv, &artifact);
    if (fault) return fprintf(stderr, "telo-abi-relay: %s\n%s", fault, USAGE), 2;
    ending_fill_standard_streams();
    if (!ending_watch(connection, unwind_seconds + LAST_SECONDS, report_overdue)) return perror("telo-abi-relay"), 1;
    TeloHost host = {TELO_ABI_VERSION, sizeof host, NULL, on_request, on_one_way, on_one_way, on_refuse, on_free, on_release};
    char *failure = library_open(&library, artifact, &host);
    if (failure) return report_failure("open", failure), 1;
    ending_catch_signals();
    for (Frame *frame; !failed && (frame = frame_read(connection, extended, &fault));) {
        if (span_is(span_in(frame->message.type), EXTEND)) extended = true;
        if (!hand_to_pool(frame)) deliver(frame, 0);
    }
    if (ending_signal() && !failed) give_up("signal", span_of(ending_signal()));
    if (fault && !failed) give_up("frame", span_of(fault));
    shutdown(connection, SHUT_RDWR);
    ending_begin();
    TeloBuf out = {0};
    if (library.table->close(library.self, (uint32_t)(unwind_seconds * 1000), &out) != TELO_OK)
        report_failure("close", library_take(&library, out));
    return failed;
}
