/* Our calls into the host table, as the built-in functions that make a Link. */
#include "carrier.h"

typedef enum { REQUEST, NOTIFY, RESPOND } Slot;

/* The status that `on_fault` is given for a message that was not sent, since there was a cause already. */
#define NOT_SENT INT64_MIN

static bool borrow_text(PyObject *string, TeloBuf *buffer) {
    Py_ssize_t len = 0;
    buffer->ptr = string == Py_None ? NULL : (uint8_t *)PyUnicode_AsUTF8AndSize(string, &len);
    buffer->len = (size_t)len;
    return buffer->ptr || string == Py_None;
}

/* Without the GIL. The answer is copied, so that the host has its buffer back before we hold anything again. */
static int64_t call_host(Carrier *carrier, Slot slot, const TeloMessage *message, uint32_t flags, TeloBuf *answer,
                         size_t room) {
    if (forked || !host_enter(carrier)) return NOT_SENT;
    const TeloHost *host = &carrier->host;
    TeloBuf out = {0};
    int64_t status = carrier->cause    ? NOT_SENT
                     : slot == REQUEST ? host->request(host->ctx, message, flags, &out)
                     : slot == NOTIFY  ? host->notify(host->ctx, message, &out)
                                       : host->respond(host->ctx, message, &out);
    if (out.ptr && out.len <= room) memcpy(answer->ptr, out.ptr, answer->len = out.len);
    else if (out.ptr) telo_fill(answer, (const char *)out.ptr, Py_MIN(out.len, (size_t)17 << 20));
    if (out.ptr || out.cap) host->free(out);
    host_leave(carrier);
    return status;
}

static bool read_message(PyObject *const *args, Py_ssize_t count, Py_ssize_t wanted, TeloMessage *message) {
    if (count != wanted || !PyBytes_Check(args[3]))
        return PyErr_Format(PyExc_TypeError, "a message is an id, a type, a session and a payload of bytes");
    *message = (TeloMessage){.id = PyLong_AsUnsignedLongLong(args[0])};
    message->payload = (TeloBuf){(uint8_t *)PyBytes_AS_STRING(args[3]), (size_t)PyBytes_GET_SIZE(args[3]), 0};
    return !PyErr_Occurred() && borrow_text(args[1], &message->type) && borrow_text(args[2], &message->session);
}

/* What a call into the host comes to. `link` is the carrier's address and `on_fault`, which raises. */
static PyObject *outcome_of(PyObject *link, Slot slot, PyObject *type, int64_t status, TeloBuf answer) {
    if (status == (slot == REQUEST ? TELO_PENDING : TELO_OK)) Py_RETURN_NONE;
    PyObject *result = PyBytes_FromStringAndSize((const char *)answer.ptr, (Py_ssize_t)answer.len);
    if (!result || status == TELO_OK) return result;
    PyObject *stated = status == NOT_SENT ? Py_NewRef(Py_None) : PyLong_FromLongLong(status);
    return PyObject_CallFunction(PyTuple_GET_ITEM(link, 1), "ONN", type, stated, result);
}

static PyObject *send_message(PyObject *link, Slot slot, PyObject *const *args, Py_ssize_t count) {
    TeloMessage message;
    if (!read_message(args, count, slot == RESPOND ? 4 : 5, &message)) return NULL;
    Py_buffer chunk = {0};
    if (slot == NOTIFY && args[4] != Py_None && PyObject_GetBuffer(args[4], &chunk, PyBUF_SIMPLE) < 0) return NULL;
    message.chunk = (TeloBuf){chunk.buf, (size_t)chunk.len, 0};
    uint32_t flags = slot == REQUEST && args[4] == Py_True ? TELO_MAY_BLOCK : 0;
    Carrier *carrier = PyLong_AsVoidPtr(PyTuple_GET_ITEM(link, 0));
    uint8_t small[512];
    TeloBuf answer = {small, 0, 0};
    int64_t status;
    Py_BEGIN_ALLOW_THREADS
    status = call_host(carrier, slot, &message, flags, &answer, sizeof small);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&chunk);
    PyObject *result = outcome_of(link, slot, args[1], status, answer);
    if (answer.ptr != small) free(answer.ptr);
    return result;
}

#define SENDER(name, slot) \
    static PyObject *name(PyObject *link, PyObject *const *args, Py_ssize_t count) { \
        return send_message(link, slot, args, count); \
    }
SENDER(send_request, REQUEST)
SENDER(send_notify, NOTIFY)
SENDER(send_respond, RESPOND)

/* Past this the loop sends for itself, and so waits for a slow host. */
#define MAX_QUEUED_BYTES (1 << 20)
#define SENDER_LINGERS_NS 20000000

typedef struct Answer {
    struct Answer *next;
    TeloMessage message;
    uint8_t bytes[];
} Answer;

static TeloBuf copied(uint8_t **room, TeloBuf buffer) {
    TeloBuf copy = {memcpy(*room, buffer.ptr, buffer.len), buffer.len, 0};
    *room += buffer.len;
    return copy;
}

/* queue_answer(id, type, session, payload): false, with nothing done, unless a thread is in `send_queued`. */
static PyObject *queue_answer(PyObject *link, PyObject *const *args, Py_ssize_t count) {
    TeloMessage message;
    if (!read_message(args, count, 4, &message)) return NULL;
    Carrier *carrier = PyLong_AsVoidPtr(PyTuple_GET_ITEM(link, 0));
    size_t size = sizeof(Answer) + message.type.len + message.session.len + message.payload.len;
    Answer *answer = size < MAX_QUEUED_BYTES && message.session.ptr && !forked ? malloc(size) : NULL;
    if (!answer) Py_RETURN_FALSE;
    uint8_t *room = answer->bytes;
    *answer = (Answer){.message.id = message.id};
    answer->message.type = copied(&room, message.type);
    answer->message.session = copied(&room, message.session);
    answer->message.payload = copied(&room, message.payload);
    pthread_mutex_lock(&carrier->answers_lock);
    bool queued = carrier->has_sender && carrier->queued_bytes < MAX_QUEUED_BYTES, first = !carrier->first_answer;
    if (queued) {
        *(first ? &carrier->first_answer : &carrier->last_answer->next) = answer;
        carrier->last_answer = answer;
        carrier->queued_bytes += size;
    }
    pthread_mutex_unlock(&carrier->answers_lock);
    if (!queued) free(answer);
    else if (first) pthread_cond_signal(&carrier->answer_queued);
    return PyBool_FromLong(queued);
}

/* All that is queued. NULL once nothing has come for a while, and then this thread is the sender no longer. */
static Answer *take_answers(Carrier *carrier) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    if ((until.tv_nsec += SENDER_LINGERS_NS) >= 1000000000) until.tv_sec++, until.tv_nsec -= 1000000000;
    pthread_mutex_lock(&carrier->answers_lock);
    carrier->has_sender = true;
    while (!carrier->first_answer && pthread_cond_timedwait(&carrier->answer_queued, &carrier->answers_lock, &until) == 0) {}
    Answer *answers = carrier->first_answer;
    carrier->first_answer = NULL, carrier->queued_bytes = 0, carrier->has_sender = answers != NULL;
    pthread_mutex_unlock(&carrier->answers_lock);
    return answers;
}

/* send_queued(): be the sender, without the GIL, until the queue has been quiet. It raises as `respond` does. */
static PyObject *send_queued(PyObject *link, PyObject *Py_UNUSED(unused)) {
    Carrier *carrier = PyLong_AsVoidPtr(PyTuple_GET_ITEM(link, 0));
    int64_t status = TELO_OK;
    uint8_t small[512];
    TeloBuf out = {small, 0, 0};
    Py_BEGIN_ALLOW_THREADS
    this_thread.sends_answers = true;
    for (Answer *answer, *next; status == TELO_OK && (answer = take_answers(carrier));)
        for (; answer; next = answer->next, free(answer), answer = next) {
            if (status != TELO_OK) continue;
            if (out.ptr != small) free(out.ptr);
            out = (TeloBuf){small, 0, 0};
            status = call_host(carrier, RESPOND, &answer->message, 0, &out, sizeof small);
        }
    this_thread.sends_answers = false;
    /* After a fault the carrier is terminal, and nothing more may reach the host. */
    pthread_mutex_lock(&carrier->answers_lock);
    for (Answer *left; (left = carrier->first_answer); free(left)) carrier->first_answer = left->next;
    carrier->has_sender = false;
    pthread_mutex_unlock(&carrier->answers_lock);
    Py_END_ALLOW_THREADS
    PyObject *type = PyUnicode_FromString("a response"), *result = type ? outcome_of(link, RESPOND, type, status, out) : NULL;
    if (out.ptr != small) free(out.ptr);
    Py_XDECREF(type);
    return result;
}

/* senders(address, on_fault): the Link's request, notify and respond, and then `queue_answer` and `send_queued`. */
static PyObject *senders(PyObject *Py_UNUSED(module), PyObject *link) {
    static PyMethodDef methods[] = {
        {"request", (PyCFunction)(void (*)(void))send_request, METH_FASTCALL, NULL},
        {"notify", (PyCFunction)(void (*)(void))send_notify, METH_FASTCALL, NULL},
        {"respond", (PyCFunction)(void (*)(void))send_respond, METH_FASTCALL, NULL},
        {"queue_answer", (PyCFunction)(void (*)(void))queue_answer, METH_FASTCALL, NULL},
        {"send_queued", send_queued, METH_NOARGS, NULL},
    };
    return Py_BuildValue("NNNNN", PyCFunction_New(methods, link), PyCFunction_New(methods + 1, link),
                         PyCFunction_New(methods + 2, link), PyCFunction_New(methods + 3, link),
                         PyCFunction_New(methods + 4, link));
}

/* set_receivers(address, receivers or None) */
static PyObject *set_receivers(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *receivers = PyTuple_GET_ITEM(args, 1);
    swap_receivers(PyLong_AsVoidPtr(PyTuple_GET_ITEM(args, 0)), receivers == Py_None ? NULL : Py_NewRef(receivers));
    Py_RETURN_NONE;
}

/* A CFFI module has no room for built-in functions, so they are put into a dict, known by its id. */
void telo_export(uintptr_t dict) {
    static PyMethodDef functions[] = {
        {"deliver", deliver, METH_NOARGS, NULL},
        {"senders", senders, METH_VARARGS, NULL},
        {"set_receivers", set_receivers, METH_VARARGS, NULL},
    };
    watch_for_forks();
    PyGILState_STATE state = PyGILState_Ensure();
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        PyObject *function = PyCFunction_New(&functions[i], NULL);
        if (!function || PyDict_SetItemString((PyObject *)dict, functions[i].ml_name, function) < 0) PyErr_Clear();
        Py_XDECREF(function);
    }
    PyGILState_Release(state);
}
