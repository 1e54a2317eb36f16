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

/* `link` is the carrier's address and `on_fault`, which raises. */
static PyObject *send_message(PyObject *link, Slot slot, PyObject *const *args, Py_ssize_t count) {
    if (count != (slot == RESPOND ? 4 : 5) || !PyBytes_Check(args[3]))
        return PyErr_Format(PyExc_TypeError, "a message is an id, a type, a session and a payload of bytes");
    TeloMessage message = {.id = PyLong_AsUnsignedLongLong(args[0])};
    message.payload = (TeloBuf){(uint8_t *)PyBytes_AS_STRING(args[3]), (size_t)PyBytes_GET_SIZE(args[3]), 0};
    if (PyErr_Occurred() || !borrow_text(args[1], &message.type) || !borrow_text(args[2], &message.session)) return NULL;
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
    PyObject *result;
    if (status == (slot == REQUEST ? TELO_PENDING : TELO_OK)) result = Py_NewRef(Py_None);
    else result = PyBytes_FromStringAndSize((const char *)answer.ptr, (Py_ssize_t)answer.len);
    if (answer.ptr != small) free(answer.ptr);
    if (!result || result == Py_None || status == TELO_OK) return result;
    PyObject *stated = status == NOT_SENT ? Py_NewRef(Py_None) : PyLong_FromLongLong(status);
    return PyObject_CallFunction(PyTuple_GET_ITEM(link, 1), "ONN", args[1], stated, result);
}

#define SENDER(name, slot) \
    static PyObject *name(PyObject *link, PyObject *const *args, Py_ssize_t count) { \
        return send_message(link, slot, args, count); \
    }
SENDER(send_request, REQUEST)
SENDER(send_notify, NOTIFY)
SENDER(send_respond, RESPOND)

/* senders(address, on_fault): the Link's request, notify and respond. */
static PyObject *senders(PyObject *Py_UNUSED(module), PyObject *link) {
    static PyMethodDef methods[] = {
        {"request", (PyCFunction)(void (*)(void))send_request, METH_FASTCALL, NULL},
        {"notify", (PyCFunction)(void (*)(void))send_notify, METH_FASTCALL, NULL},
        {"respond", (PyCFunction)(void (*)(void))send_respond, METH_FASTCALL, NULL},
    };
    return Py_BuildValue("NNN", PyCFunction_New(methods, link), PyCFunction_New(methods + 1, link),
                         PyCFunction_New(methods + 2, link));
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
