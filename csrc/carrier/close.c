/* `close`. Python is entered on a thread of ours, so the deadline holds even if the GIL is never given up. */
#include "carrier.h"

#include <pthread.h>

#include "../common/conditions.h"

#define LATE "the controller did not stop in time: "

typedef struct {
    Carrier *carrier;
    double seconds;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    bool done, stopped, abandoned;
    TeloBuf stragglers;
} Closing;

static void discard(Closing *closing) {
    free(closing->stragglers.ptr);
    pthread_cond_destroy(&closing->changed);
    pthread_mutex_destroy(&closing->lock);
    free(closing);
}

static void *close_in_python(void *argument) {
    Closing *closing = argument;
    TeloBuf stragglers = {0};
    sigpipe_hold();
    /* Its state is gone before it is done, so that joining it never waits for Python. */
    PyGILState_STATE state = PyGILState_Ensure();
    bool stopped = telo_close_dispatcher(closing->carrier, closing->seconds, &stragglers);
    PyGILState_Release(state);
    pthread_mutex_lock(&closing->lock);
    closing->done = true, closing->stopped = stopped, closing->stragglers = stragglers;
    bool abandoned = closing->abandoned;
    pthread_cond_signal(&closing->changed);
    pthread_mutex_unlock(&closing->lock);
    if (abandoned) discard(closing);
    return NULL;
}

static Closing *begin(Carrier *carrier, uint32_t timeout_ms, pthread_t *thread) {
    Closing *closing = calloc(1, sizeof *closing);
    if (!closing) return NULL;
    /* Python stops waiting first, so that it can say what is still running. */
    closing->carrier = carrier, closing->seconds = timeout_ms * 0.8e-3;
    pthread_mutex_init(&closing->lock, NULL);
    condition_init(&closing->changed);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, OUR_STACK);
    int error = pthread_create(thread, &attributes, close_in_python, closing);
    pthread_attr_destroy(&attributes);
    if (error) discard(closing);
    return error ? NULL : closing;
}

static int32_t finish(Closing *closing, pthread_t thread, uint32_t timeout_ms, TeloBuf *out) {
    struct timespec deadline;
#ifdef __APPLE__
    clock_gettime(CLOCK_REALTIME, &deadline);
#else
    clock_gettime(CLOCK_MONOTONIC, &deadline);
#endif
    long nanoseconds = deadline.tv_nsec + (long)(timeout_ms % 1000) * 1000000;
    deadline.tv_sec += timeout_ms / 1000 + nanoseconds / 1000000000;
    deadline.tv_nsec = nanoseconds % 1000000000;
    pthread_mutex_lock(&closing->lock);
    while (timeout_ms && !closing->done && pthread_cond_timedwait(&closing->changed, &closing->lock, &deadline) == 0) {}
    bool abandoned = closing->abandoned = !closing->done;
    pthread_mutex_unlock(&closing->lock);
    if (abandoned) {
        pthread_detach(thread);
        if (timeout_ms) may_be_stuck = true;
        return timeout_ms ? fail(out, EXITED, LATE "a call in native code is holding Python's GIL") : TELO_OK;
    }
    pthread_join(thread, NULL);
    int32_t status = TELO_OK;
    if (timeout_ms && !closing->stopped) {
        char *explanation = text_of(LATE "%.*s", (int)closing->stragglers.len,
                                closing->stragglers.ptr ? (char *)closing->stragglers.ptr : "");
        status = fail(out, EXITED, explanation);
        free(explanation);
    }
    discard(closing);
    return status;
}

int32_t close_slot(void *self, uint32_t timeout_ms, TeloBuf *out) {
    Carrier *carrier = self;
    if (forked) return fail(out, EXITED, FORKED);
    mark_closed(carrier);
    if (this_thread.slots) timeout_ms = 0;
    PyThreadState *held = release_gil_if_held();
    int32_t status = TELO_OK;
    if (!why_unreachable()) {
        pthread_t thread;
        Closing *closing = begin(carrier, timeout_ms, &thread);
        status = closing ? finish(closing, thread, timeout_ms, out) : fail(out, EXITED, LATE "no thread would start");
    }
    if (!atomic_exchange(&carrier->closed, true)) {
        this_thread.slots++;
        host_leave(carrier);
    }
    if (held) PyEval_RestoreThread(held);
    return status;
}
