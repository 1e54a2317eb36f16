/* One instance of the ABI carrier: the native half of telo_abi.carriers.abi. */
#ifndef TELO_CARRIER_H
#define TELO_CARRIER_H

#include <Python.h>

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "../common/runtime.h"

/* Its address is the `self` of the slots. It is never freed, so a late call still finds the first cause. */
typedef struct Carrier {
    TeloHost host;
    _Atomic(const char *) cause; /* an error payload, set once */
    /* Calls into the host, plus one until `close`. Whoever takes it to zero calls `release`; it never rises again. */
    atomic_long host_users;
    atomic_int refusers; /* threads that may be about to call, or be calling, the host's `refuse` */
    atomic_bool closed, extended;
    bool sigpipe_ignored;
    /* Answers that a sending thread takes to the host, so that the event loop keeps the GIL. Invariant: the queue is
     * empty unless `has_sender`. */
    pthread_mutex_t answers_lock;
    pthread_cond_t answer_queued;
    struct Answer *first_answer, *last_answer;
    size_t queued_bytes;
    bool has_sender;
    PyObject *receivers; /* the dispatcher's request, notify, respond and refuse; NULL once closed */
#ifdef Py_GIL_DISABLED
    PyMutex receivers_lock;
#endif
} Carrier;

/* What is true of the calling thread. */
typedef struct {
    int slots; /* how many slots, of either table, it is inside */
    bool refusing;
    bool sends_answers; /* It runs no handler, since other calls' answers would wait behind that. */
    struct Delivery *delivery;
    uintptr_t stack_low, stack_high;
} Thread;
extern _Thread_local Thread this_thread;

/* state.c. None needs the GIL, and none may be called with it: they enter the host or wait. */
bool host_enter(Carrier *carrier);
void host_leave(Carrier *carrier);
void telo_record_cause(Carrier *carrier, const char *payload);
void telo_refuse(Carrier *carrier, const char *text, size_t len);
/* The first cause, once the kernel has been told of any refusal. */
const char *telo_cause(Carrier *carrier);
void mark_closed(Carrier *carrier);

/* guest.c: leaving a thread, and the process, as we found them. */
extern atomic_bool forked;
extern atomic_bool may_be_stuck; /* a `close` gave up waiting for Python */
void watch_for_forks(void);
const char *why_unreachable(void); /* NULL while Python can be entered */
bool has_room_for_handlers(Thread *thread);
bool sigpipe_is_ignored(void);
bool sigpipe_hold(void); /* true if it has to be let go */
void sigpipe_let_go(void);
PyThreadState *release_gil_if_held(void);
#ifdef Py_GIL_DISABLED
void adopt_thread(void); /* before each entry into Python */
#else
#define adopt_thread() ((void)0)
#endif

/* slots.c and close.c */
uintptr_t telo_runtime(void); /* the address of a TeloRuntime */
int32_t close_slot(void *self, uint32_t timeout_ms, TeloBuf *out);
PyObject *deliver(PyObject *module, PyObject *unused);
void swap_receivers(Carrier *carrier, PyObject *receivers);
bool telo_fill(TeloBuf *out, const char *bytes, size_t len);

/* link.c */
void telo_export(uintptr_t dict);

/* CFFI's entries into Python. One that fails returns 0, so 0 never means success. */
void telo_in_python(void);
int telo_open_dispatcher(Carrier *carrier, const char *bundle, TeloBuf *out);
int telo_close_dispatcher(Carrier *carrier, double seconds, TeloBuf *out);
int telo_serve3(const char *bundle, const char *slot, uintptr_t *handle, const uint8_t *input, size_t len,
                const Telo3Host *host, TeloBuf *out);

#endif
