/* The end of a carrier instance (§3.5): one cause, at most one `refuse`, and `release` last of all. */
#include "carrier.h"

_Thread_local Thread this_thread;

/* Invariant: no carrier's `refusers` falls between a waiter's look at it and its wait. Nothing is called under it. */
static pthread_mutex_t refusals = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t refusal_ended = PTHREAD_COND_INITIALIZER;

bool host_enter(Carrier *carrier) {
    long users = carrier->host_users;
    while (users && !atomic_compare_exchange_weak(&carrier->host_users, &users, users + 1)) {}
    this_thread.slots += users != 0;
    return users != 0;
}

void host_leave(Carrier *carrier) {
    if (atomic_fetch_sub(&carrier->host_users, 1) == 1) carrier->host.release(carrier->host.ctx);
    this_thread.slots--;
}

/* Takes over `payload`. False if there was a cause already. */
static bool be_first(Carrier *carrier, char *payload) {
    static const char no_memory[] = "{\"error\":{\"code\":\"" VIOLATION "\",\"message\":\"out of memory\"}}";
    const char *none = NULL;
    if (atomic_compare_exchange_strong(&carrier->cause, &none, payload ? payload : no_memory)) return true;
    free(payload);
    return false;
}

void telo_record_cause(Carrier *carrier, const char *payload) { be_first(carrier, strdup(payload)); }

void telo_refuse(Carrier *carrier, const char *text, size_t len) {
    if (carrier->cause || forked || !host_enter(carrier)) return;
    /* Counted before the cause is visible, so that whoever sees the cause can wait for the kernel to have it. */
    carrier->refusers++;
    if (be_first(carrier, json_failure(VIOLATION, (Span){(const uint8_t *)text, len}))) {
        bool outer = this_thread.refusing;
        this_thread.refusing = true;
        carrier->host.refuse(carrier->host.ctx, (const uint8_t *)text, len);
        this_thread.refusing = outer;
    }
    pthread_mutex_lock(&refusals);
    carrier->refusers--;
    pthread_cond_broadcast(&refusal_ended);
    pthread_mutex_unlock(&refusals);
    host_leave(carrier);
}

const char *telo_cause(Carrier *carrier) {
    if (forked) return "{\"error\":{\"code\":\"" EXITED "\",\"message\":\"" FORKED "\"}}";
    const char *cause = carrier->cause;
    if (carrier->refusers && !this_thread.refusing) {
        pthread_mutex_lock(&refusals);
        while (carrier->refusers) pthread_cond_wait(&refusal_ended, &refusals);
        pthread_mutex_unlock(&refusals);
    }
    return cause;
}

void mark_closed(Carrier *carrier) {
    static const char closed[] = "{\"error\":{\"code\":\"" EXITED "\",\"message\":\"the carrier instance was closed\"}}";
    const char *none = NULL;
    atomic_compare_exchange_strong(&carrier->cause, &none, closed);
}
