#include "carrier.h"

#include <pthread.h>

/* Before 3.14 CPython counts calls, not bytes, and recursion through `sort` needs 5 MiB to reach its limit. */
#define ROOM_FOR_HANDLERS ((uintptr_t)(PY_VERSION_HEX >= 0x030E0000 ? 1 : 6) << 20)
/* Nested calls share one recursion limit, so a deep chain moves on to another thread. */
#define MAX_NESTED_SLOTS 16

#if PY_VERSION_HEX < 0x030D0000
#define PyThreadState_GetUnchecked _PyThreadState_UncheckedGet
#endif

atomic_bool forked, may_be_stuck;

static void in_child(void) { forked = true; }
static void register_handler(void) { pthread_atfork(NULL, NULL, in_child); }

void watch_for_forks(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_handler);
}

const char *why_unreachable(void) {
    return forked ? FORKED : !Py_IsInitialized() ? "the host has finalised its Python" : NULL;
}

static void measure_stack(Thread *thread) {
    thread->stack_low = thread->stack_high = 1;
#ifdef __APPLE__
    thread->stack_high = (uintptr_t)pthread_get_stackaddr_np(pthread_self());
    thread->stack_low = thread->stack_high - pthread_get_stacksize_np(pthread_self());
#else
    pthread_attr_t attributes;
    void *low;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
    if (pthread_attr_getstack(&attributes, &low, &size) == 0)
        thread->stack_low = (uintptr_t)low, thread->stack_high = (uintptr_t)low + size;
    pthread_attr_destroy(&attributes);
#endif
}

/* On a coroutine's stack we are outside the thread's bounds, and assume nothing. */
bool has_room_for_handlers(Thread *thread) {
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    if (!thread->stack_high) measure_stack(thread);
    return here < thread->stack_high && here > thread->stack_low + ROOM_FOR_HANDLERS &&
           thread->slots <= MAX_NESTED_SLOTS;
}

bool sigpipe_is_ignored(void) {
    struct sigaction action;
    return sigaction(SIGPIPE, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static sigset_t only_sigpipe(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    return signals;
}

bool sigpipe_hold(void) {
    sigset_t signals = only_sigpipe(), before;
    return pthread_sigmask(SIG_BLOCK, &signals, &before) == 0 && !sigismember(&before, SIGPIPE);
}

void sigpipe_let_go(void) {
    sigset_t signals = only_sigpipe(), pending;
    if (sigpending(&pending) == 0 && sigismember(&pending, SIGPIPE)) {
#ifdef __APPLE__
        sigwait(&signals, &(int){0});
#else
        sigtimedwait(&signals, NULL, &(struct timespec){0, 0});
#endif
    }
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

PyThreadState *release_gil_if_held(void) {
    PyThreadState *state = why_unreachable() ? NULL : PyThreadState_GetUnchecked();
    return state && state == PyGILState_GetThisThreadState() ? PyEval_SaveThread() : NULL;
}

#ifdef Py_GIL_DISABLED
/* CFFI keeps a foreign thread's state, and frees it from another thread once that one has ended. Without a GIL the
 * state owns a heap that only its own thread may touch, so that crashes. CFFI leaves alone a state that it finds, so
 * we make one first, and free it as its thread ends. This hook runs before Python's thread-specific data is cleared. */
#ifdef __APPLE__
void _tlv_atexit(void (*function)(void *), void *argument);
#define AT_THREAD_EXIT(function, argument) _tlv_atexit(function, argument)
#define IS_MAIN_THREAD pthread_main_np()
#else
#include <sys/syscall.h>
#define IS_MAIN_THREAD (syscall(SYS_gettid) == getpid())
int __cxa_thread_atexit_impl(void (*function)(void *), void *argument, void *library);
#define AT_THREAD_EXIT(function, argument) __cxa_thread_atexit_impl(function, argument, (void *)&forked)
#endif

static void disown_thread(void *state) {
    /* `exit` runs the hook too, perhaps from inside Python. Leaving the state is always safe; waiting may not be. */
    if (why_unreachable() || may_be_stuck || IS_MAIN_THREAD || this_thread.slots || PyThreadState_GetUnchecked()) return;
    if (PyGILState_GetThisThreadState() != state) return;
    bool holding = sigpipe_hold(); /* The author's thread-local values are finalised here. */
    PyEval_RestoreThread(state);
    PyGILState_Release(PyGILState_UNLOCKED);
    if (holding) sigpipe_let_go();
}

void adopt_thread(void) {
    if (PyGILState_GetThisThreadState()) return;
    PyGILState_Ensure();
    AT_THREAD_EXIT(disown_thread, PyEval_SaveThread());
}
#endif
