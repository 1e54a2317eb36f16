/* Bytes in, frames out. One thread at a time may use a reader. */
#include "framing.h"

#include <poll.h>
#include <sys/socket.h>

#define BUFFER ((size_t)64 << 10)
/* A buffer that has grown is used again, unless it is larger than this. */
#define KEPT ((size_t)4 << 20)
#define LIKELY_HEAD ((size_t)512)

typedef struct {
    PyObject_HEAD
    uint8_t *buffer;
    size_t room, start, end; /* the bytes in hand are those from `start` to `end` */
    /* The first frame's chunk, if it was received apart. The buffer then ends with that frame's meta. */
    PyObject *chunk;
    bool streaming, has_streamed; /* whether the last receive, and any, was of such a chunk */
    bool extended;                /* whether Session.Extend, or its answer, has been read */
    PyObject *check_data;
    /* The last frame's, since the next one mostly has the same. */
    PyObject *type, *session;
} Reader;

static size_t big_endian(const uint8_t *at) { return (size_t)at[0] << 24 | (size_t)at[1] << 16 | (size_t)at[2] << 8 | at[3]; }

static PyObject *refuse(const char *reason) { return PyErr_Format(FramingError, "%s", reason); }

/* The sizes of the first frame and of all but its chunk, or zeros while they are unknown. False if it is refused. */
static bool measure(const Reader *self, size_t *whole, size_t *head) {
    size_t held = self->end - self->start;
    *whole = *head = 0;
    if (held < 4) return true;
    size_t len = big_endian(self->buffer + self->start);
    if (len < 5 || len > MAX_FRAME_LENGTH) {
        if (self->extended && len >= 5 && held == 4) return true;
        const char *fault = length_fault(len, held > 4 ? self->buffer[self->start + 4] : 0, self->extended);
        if (fault) return PyErr_Format(FramingError, "its length, %zu, %s", len, fault + strlen("its length "));
    }
    if (held < HEADER) return true;
    size_t meta_len = big_endian(self->buffer + self->start + 5);
    if (meta_len > len - 5) return PyErr_Format(FramingError, "its metaLength, %zu, exceeds its length", meta_len);
    *whole = 4 + len, *head = HEADER + meta_len;
    return true;
}

/* Whether the first frame, whose header is in hand, has attachments in place of a chunk. */
static bool is_extended_frame(const Reader *self) { return self->extended && self->buffer[self->start + 4] == EXTENDED_FRAME; }

/* Leaves the bytes in hand at the start of a buffer of at least `wanted`, which is no less than they are. */
static bool make_room(Reader *self, size_t wanted) {
    size_t held = self->end - self->start;
    if (self->start) memmove(self->buffer, self->buffer + self->start, held);
    self->start = 0, self->end = held;
    if (wanted <= self->room && self->room <= Py_MAX(wanted, KEPT)) return true;
    uint8_t *buffer = PyMem_Realloc(self->buffer, wanted);
    if (!buffer) return PyErr_NoMemory();
    self->buffer = buffer, self->room = wanted;
    return true;
}

static PyObject *append(Reader *self, PyObject *data) {
    Py_buffer view;
    if (PyObject_GetBuffer(data, &view, PyBUF_SIMPLE) < 0) return NULL;
    bool fits = make_room(self, Py_MAX(BUFFER, self->end - self->start + (size_t)view.len));
    if (fits && view.len) memcpy(self->buffer + self->end, view.buf, (size_t)view.len), self->end += (size_t)view.len;
    PyBuffer_Release(&view);
    return fits ? Py_NewRef(Py_None) : NULL;
}

/* Waits for at least `needed` bytes, without the GIL. Fewer means that the stream has ended, and -1 an error. */
static Py_ssize_t receive_into(int fd, uint8_t *into, size_t needed, size_t room) {
    size_t done = 0;
    int error = 0;
    Py_BEGIN_ALLOW_THREADS
    while (done < needed && !error) {
        ssize_t got = recv(fd, into + done, room - done, needed == room ? MSG_WAITALL : 0);
        if (got == 0) break;
        if (got > 0) done += (size_t)got;
        else if (errno == EAGAIN) poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1);
        else if (errno != EINTR) error = errno;
    }
    Py_END_ALLOW_THREADS
    if (!error) return (Py_ssize_t)done;
    errno = error;
    PyErr_SetFromErrno(PyExc_OSError);
    return -1;
}

/* Straight into the `bytes` that the handler will get. */
static PyObject *receive_chunk(Reader *self, int fd, size_t whole, size_t head) {
    size_t begun = self->end - self->start - head, missing = whole - head - begun;
    /* glibc keeps as much spare memory as twice the largest block ever freed. With less than a window of chunks,
     * it would hand their pages back to the system and fault them in again. */
    if (!self->has_streamed) PyMem_RawFree(PyMem_RawMalloc(MAX_CHUNK));
    self->has_streamed = true;
    PyObject *chunk = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(whole - head));
    if (!chunk) return NULL;
    uint8_t *into = memcpy(PyBytes_AS_STRING(chunk), self->buffer + self->start + head, begun);
    Py_ssize_t got = receive_into(fd, into + begun, missing, missing);
    if (got != (Py_ssize_t)missing) {
        Py_DECREF(chunk);
        return got < 0 ? NULL : Py_NewRef(Py_False);
    }
    self->streaming = true, self->chunk = chunk, self->end = self->start + head;
    Py_RETURN_TRUE;
}

static PyObject *receive(Reader *self, PyObject *descriptor) {
    size_t whole, head, held = self->end - self->start;
    int fd = PyObject_AsFileDescriptor(descriptor);
    if (fd < 0 || !measure(self, &whole, &head)) return NULL;
    if (whole && (self->chunk || held >= whole)) Py_RETURN_TRUE;
    /* An extended frame is read whole. Its stated length is believed only as far as its bytes have come. */
    if (whole && is_extended_frame(self)) head = Py_MIN(whole, Py_MAX(MAX_FRAME_LENGTH, 2 * held));
    else if (whole > BUFFER && held >= head) return receive_chunk(self, fd, whole, head);
    size_t wanted = Py_MAX(BUFFER, head);
    if (!make_room(self, wanted)) return NULL;
    if (self->streaming) {
        /* The next chunk is likely to be arriving. Its head is taken without giving up the GIL, since the chunk's
         * consumer would get it, and the sender would stall until we had it back. */
        self->streaming = false;
        ssize_t got = recv(fd, self->buffer + held, Py_MIN(wanted - held, LIKELY_HEAD), MSG_DONTWAIT);
        if (got > 0) return self->end += (size_t)got, Py_NewRef(Py_True);
        if (got < 0 && errno != EAGAIN && errno != EINTR) return PyErr_SetFromErrno(PyExc_OSError);
    }
    /* No further than a large meta's end, so that little is ever moved. */
    size_t room = wanted - held, needed = wanted > BUFFER ? room : 1;
    Py_ssize_t got = receive_into(fd, self->buffer + held, needed, room);
    if (got < 0) return NULL;
    self->end += (size_t)got;
    return PyBool_FromLong((size_t)got >= needed);
}

/* A new reference to `text` as a string, which is `*last` if that is the same. */
static PyObject *name_from(Span text, PyObject **last) {
    if (!text.ptr) Py_RETURN_NONE;
    if (*last && PyUnicode_IS_ASCII(*last) && (size_t)PyUnicode_GET_LENGTH(*last) == text.len &&
        memcmp(PyUnicode_DATA(*last), text.ptr, text.len) == 0)
        return Py_NewRef(*last);
    PyObject *name = PyUnicode_DecodeUTF8((const char *)text.ptr, (Py_ssize_t)text.len, NULL);
    if (name) Py_XSETREF(*last, Py_NewRef(name));
    else if (PyErr_ExceptionMatches(PyExc_UnicodeDecodeError)) PyErr_Clear(), refuse("its meta is not well-formed UTF-8");
    return name;
}

static PyObject *bytes_from(Span span) { return PyBytes_FromStringAndSize((const char *)span.ptr, (Py_ssize_t)span.len); }

static PyObject *payload_from(Span text, Span attachments) {
    if (!attachments.len) return bytes_from(text);
    PyObject *payload = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(text.len + 1 + attachments.len));
    if (!payload) return NULL;
    char *at = memcpy(PyBytes_AS_STRING(payload), text.ptr, text.len);
    at[text.len] = 0;
    memcpy(at + text.len + 1, attachments.ptr, attachments.len);
    return payload;
}

static PyObject *next_frame(Reader *self, PyObject *Py_UNUSED(unused)) {
    size_t whole, head;
    if (!measure(self, &whole, &head)) return NULL;
    if (!whole || (!self->chunk && self->end - self->start < whole)) Py_RETURN_NONE;
    const uint8_t *at = self->buffer + self->start;
    int class = at[4];
    bool is_extended = is_extended_frame(self), is_message = is_extended || (class == MESSAGE_FRAME && head == whole);
    Span attachments = {at + head, is_extended ? whole - head : 0};
    Envelope envelope;
    uint8_t *names;
    const char *fault = envelope_read((Span){at + HEADER, head - HEADER}, &envelope, &names);
    PyObject *parts[5] = {0}, *frame = NULL;
    if (!fault && is_extended && span_is(envelope.type, "Channel.Data")) fault = "Channel.Data is not an extended frame";
    if (!fault && !self->extended) self->extended = span_is(envelope.type, EXTEND);
    if (fault) refuse(fault);
    else if ((parts[0] = PyLong_FromUnsignedLongLong(envelope.id)) && (parts[1] = name_from(envelope.type, &self->type)) &&
             (parts[2] = name_from(envelope.session, &self->session)) &&
             (parts[3] = payload_from(envelope.payload, attachments)))
        parts[4] = is_message ? Py_NewRef(Py_None) : self->chunk ? Py_NewRef(self->chunk) : bytes_from((Span){at + head, whole - head});
    free(names);
    self->start += self->chunk ? head : whole;
    Py_CLEAR(self->chunk);
    if (parts[4]) {
        PyObject *checked = is_message ? Py_NewRef(Py_None)
                                       : PyObject_CallFunction(self->check_data, "iOOn", class, parts[1], parts[3],
                                                               (Py_ssize_t)(whole - head));
        if (checked) frame = PyTuple_Pack(5, parts[0], parts[1], parts[2], parts[3], parts[4]);
        Py_XDECREF(checked);
    }
    for (int i = 0; i < 5; i++) Py_XDECREF(parts[i]);
    return frame;
}

static PyObject *has_input(Reader *self, PyObject *descriptor) {
    int fd = PyObject_AsFileDescriptor(descriptor);
    return fd < 0 ? NULL : PyBool_FromLong(self->end > self->start || poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) > 0);
}

static PyObject *finish(Reader *self, PyObject *Py_UNUSED(unused)) {
    return self->end > self->start ? refuse("the stream ended inside a frame") : Py_NewRef(Py_None);
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *check_data;
    Reader *self = PyArg_ParseTuple(args, "O", &check_data) ? (Reader *)type->tp_alloc(type, 0) : NULL;
    if (self) self->check_data = Py_NewRef(check_data);
    return (PyObject *)self;
}

static void destroy(Reader *self) {
    PyMem_Free(self->buffer);
    Py_XDECREF(self->chunk);
    Py_XDECREF(self->check_data);
    Py_XDECREF(self->type);
    Py_XDECREF(self->session);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef methods[] = {
    {"append", (PyCFunction)append, METH_O, NULL},
    {"receive", (PyCFunction)receive, METH_O, NULL},
    {"next_frame", (PyCFunction)next_frame, METH_NOARGS, NULL},
    {"has_input", (PyCFunction)has_input, METH_O, NULL},
    {"finish", (PyCFunction)finish, METH_NOARGS, NULL},
    {0},
};

PyTypeObject ReaderType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "telo_abi.protocol._framing.Reader",
    .tp_basicsize = sizeof(Reader),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_dealloc = (destructor)destroy,
    .tp_methods = methods,
};
