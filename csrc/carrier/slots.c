/* The kernel's calls. `deliver` unpacks the message in C,
 * which costs a fraction of reading the same structs through cdata. */
#include "carrier.h"

#include "../common/envelope.h"

typedef enum { REQUEST, NOTIFY, RESPOND, REFUSE } Receiver;

typedef struct Delivery {
    Carrier *carrier;
    Receiver receiver;
    const TeloMessage *message;
    bool lent;
    TeloBuf *out;
    int32_t status;
} Delivery;

bool telo_fill(TeloBuf *out, const char *bytes, size_t len) {
    uint8_t *copy = malloc(len ? len : 1);
    if (copy) *out = (TeloBuf){memcpy(copy, bytes, len), len, 0};
    return copy != NULL;
}

#ifdef Py_GIL_DISABLED
#define LOCKED(carrier, statement) (PyMutex_Lock(&carrier->receivers_lock), statement, PyMutex_Unlock(&carrier->receivers_lock))
#else
#define LOCKED(carrier, statement) (statement)
#endif

void swap_receivers(Carrier *carrier, PyObject *receivers) {
    PyObject *old;
    LOCKED(carrier, (old = carrier->receivers, carrier->receivers = receivers));
    Py_XDECREF(old);
}

/* What has to be refused before anything is copied. */
static const char *check_buffers(const Delivery *delivery) {
    const TeloMessage *message = delivery->message;
    if (!message || !delivery->out) return "a slot was called with a NULL message or a NULL `out`";
    if ((!message->type.ptr && message->type.len) || (!message->payload.ptr && message->payload.len) ||
        (!message->chunk.ptr && message->chunk.len))
        return "a message has a buffer with a length and a NULL pointer";
    if (message->chunk.len && delivery->receiver != NOTIFY) return "only Channel.Data carries a chunk";
    if (message->chunk.len > MAX_CHUNK) return "a chunk is above the limit of 8 MiB";
    Carrier *carrier = delivery->carrier;
    if (message->type.len == strlen(EXTEND) && memcmp(message->type.ptr, EXTEND, strlen(EXTEND)) == 0) carrier->extended = true;
    if (message->payload.len > MAX_EXTENDED_LENGTH && carrier->extended) return "a message does not fit a 512 MiB frame";
    if ((message->payload.len > MAX_FRAME_LENGTH && !carrier->extended) || message->type.len > MAX_FRAME_LENGTH ||
        (message->session.ptr && message->session.len > MAX_FRAME_LENGTH))
        return "a message does not fit a 16 MiB frame";
    return NULL;
}

/* A message's type and session are nearly always ones seen before, so each is made and hashed once. A slot is never
 * replaced, so reading it needs no lock. */
static inline PyObject *text_in(TeloBuf buffer) {
    static _Atomic(PyObject *) seen[256];
    bool is_short = buffer.len && buffer.len <= 64;
    _Atomic(PyObject *) *slot = is_short ? &seen[(buffer.len * 37 + buffer.ptr[buffer.len - 1] * 5u + *buffer.ptr) % 256] : NULL;
    PyObject *known = slot ? *slot : NULL;
    if (known && (size_t)PyUnicode_GET_LENGTH(known) == buffer.len && memcmp(PyUnicode_DATA(known), buffer.ptr, buffer.len) == 0)
        return Py_NewRef(known);
    PyObject *text = PyUnicode_DecodeUTF8((const char *)buffer.ptr, (Py_ssize_t)buffer.len, NULL);
    if (text && slot && !known && PyUnicode_IS_ASCII(text)) {
        PyUnicode_InternInPlace(&text);
        if (!atomic_compare_exchange_strong(slot, &known, Py_NewRef(text))) Py_DECREF(text);
    }
    return text;
}

static inline PyObject *bytes_in(TeloBuf buffer) {
    return PyBytes_FromStringAndSize((const char *)buffer.ptr, (Py_ssize_t)buffer.len);
}

static PyObject *call_receiver(const Delivery *delivery, PyObject *receivers) {
    const TeloMessage *message = delivery->message;
    const char *fault = check_buffers(delivery);
    PyObject *args[6] = {0}, *answer = NULL; /* the first is the bound method's to use */
    if (!fault && (args[2] = text_in(message->type)))
        args[3] = message->session.ptr ? text_in(message->session) : Py_NewRef(Py_None);
    if (!fault && !args[3] && PyErr_ExceptionMatches(PyExc_UnicodeDecodeError)) {
        PyErr_Clear();
        fault = "a message's type or session is not UTF-8";
    }
    if (fault) {
        answer = PyObject_CallFunction(PyTuple_GET_ITEM(receivers, REFUSE), "s", fault);
    } else if (args[3] && (args[1] = PyLong_FromUnsignedLongLong(message->id)) && (args[4] = bytes_in(message->payload))) {
        if (delivery->receiver == REQUEST) args[5] = Py_NewRef(delivery->lent ? Py_True : Py_False);
        else args[5] = message->chunk.len ? bytes_in(message->chunk) : Py_NewRef(Py_None);
        size_t count = (delivery->receiver == RESPOND ? 4 : 5) | PY_VECTORCALL_ARGUMENTS_OFFSET;
        if (args[5]) answer = PyObject_Vectorcall(PyTuple_GET_ITEM(receivers, delivery->receiver), args + 1, count, NULL);
    }
    for (int i = 1; i < 6; i++) Py_XDECREF(args[i]);
    return answer;
}

/* The dispatcher raises only once the carrier is terminal. Anything else means a message was lost. */
static void refuse_for_our_failure(PyObject *receivers) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    Py_XDECREF(PyObject_CallFunction(PyTuple_GET_ITEM(receivers, REFUSE), "N",
                                     PyUnicode_FromFormat("telo-abi failed to handle a message: %R", error)));
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
}

PyObject *deliver(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    Delivery *delivery = this_thread.delivery;
    Carrier *carrier = delivery->carrier;
    PyObject *receivers;
    LOCKED(carrier, receivers = Py_XNewRef(carrier->receivers));
    if (!receivers) Py_RETURN_NONE;
    PyObject *answer = call_receiver(delivery, receivers);
    if (answer == Py_None) delivery->status = delivery->receiver == REQUEST ? TELO_PENDING : TELO_OK;
    else if (answer && telo_fill(delivery->out, PyBytes_AS_STRING(answer), (size_t)PyBytes_GET_SIZE(answer)))
        delivery->status = TELO_OK;
    else if (!answer && !carrier->cause) refuse_for_our_failure(receivers);
    if (!answer) PyErr_Clear();
    Py_XDECREF(answer);
    Py_DECREF(receivers);
    Py_RETURN_NONE;
}

/* CFFI makes and keeps a thread's state at its first call. Later ones need only the GIL. */
static inline void enter_python(void) {
    if (!PyGILState_GetThisThreadState()) return telo_in_python();
    int host_errno = errno;
    PyGILState_STATE state = PyGILState_Ensure();
    Py_XDECREF(deliver(NULL, NULL));
    PyGILState_Release(state);
    errno = host_errno;
}

static inline int32_t receive(Carrier *carrier, Receiver receiver, const TeloMessage *message, bool lent, TeloBuf *out) {
    const char *unreachable = why_unreachable();
    if (unreachable) return fail(out, EXITED, unreachable);
    if (!carrier->cause) {
        Thread *thread = &this_thread;
        lent = lent && !thread->sends_answers && has_room_for_handlers(thread);
        Delivery delivery = {carrier, receiver, message, lent, out, TELO_ERR};
        bool holding = !carrier->sigpipe_ignored && !thread->slots && sigpipe_hold();
        /* Entering Python may run a finaliser that calls a slot, before `deliver` has read ours. */
        Delivery *outer = thread->delivery;
        thread->delivery = &delivery;
        thread->slots++;
        adopt_thread();
        enter_python();
        thread->slots--;
        thread->delivery = outer;
        if (holding) sigpipe_let_go();
        if (delivery.status != TELO_ERR) return delivery.status;
    }
    static const char lost[] = "telo-abi ran out of memory or stack while handling a message";
    PyThreadState *held = release_gil_if_held();
    telo_refuse(carrier, lost, sizeof lost - 1);
    const char *cause = telo_cause(carrier);
    if (held) PyEval_RestoreThread(held);
    return fail_with(out, strdup(cause));
}

static int32_t request_slot(void *self, const TeloMessage *message, uint32_t flags, TeloBuf *out) {
    return receive(self, REQUEST, message, flags & TELO_MAY_BLOCK, out);
}

static int32_t notify_slot(void *self, const TeloMessage *message, TeloBuf *out) {
    return receive(self, NOTIFY, message, false, out);
}

static int32_t respond_slot(void *self, const TeloMessage *message, TeloBuf *out) {
    return receive(self, RESPOND, message, false, out);
}

static void *open_slot(const char *bundle, const TeloHost *host, TeloBuf *out) {
    const char *unreachable = why_unreachable();
    Carrier *carrier = unreachable ? NULL : calloc(1, sizeof *carrier);
    TeloBuf explanation = {0};
    if (carrier) {
        carrier->host = *host;
        carrier->host_users = 1;
        pthread_mutex_init(&carrier->answers_lock, NULL);
        pthread_cond_init(&carrier->answer_queued, NULL);
        carrier->sigpipe_ignored = sigpipe_is_ignored();
        adopt_thread();
        bool holding = sigpipe_hold(), opened = telo_open_dispatcher(carrier, bundle, &explanation);
        if (holding) sigpipe_let_go();
        if (opened) return carrier;
        free(carrier);
    }
    Span text = explanation.ptr ? (Span){explanation.ptr, explanation.len} : span_of(unreachable ? unreachable : "out of memory");
    fail_with(out, json_failure(INCOMPATIBLE, text));
    free(explanation.ptr);
    return NULL;
}

static int32_t serve3(const char *bundle, const char *slot, uintptr_t *handle, Span input, const Telo3Host *host,
                      TeloBuf *out) {
    const char *unreachable = why_unreachable();
    if (unreachable) return fail3(out, EXITED, unreachable);
    TeloBuf answer = {0};
    adopt_thread();
    bool holding = sigpipe_hold(), ok = telo_serve3(bundle, slot, handle, input.ptr, input.len, host, &answer);
    if (holding) sigpipe_let_go();
    if (!ok && !answer.ptr) return fail3(out, "ERR_CONTROLLER_PANIC", NULL);
    /* A kernel does not free an `err` buffer after a success, so one that has no answer is left alone. */
    if (out && answer.ptr) *out = answer;
    else free(answer.ptr);
    return ok ? TELO_OK : TELO_ERR;
}

uintptr_t telo_runtime(void) {
    static const TeloRuntime table = {open_slot, request_slot, notify_slot, respond_slot, close_slot, serve3};
    return (uintptr_t)&table;
}
