/* Linux takes a write to a Unix socket to mean that the writer is about to sleep, and often runs the reader on the
 * writer's core. A busy event loop would then wait while another core idles, so a thread that does sleep writes for it. */
#include "answers.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <time.h>

#include "../common/conditions.h"

#ifndef MSG_NOSIGNAL
#define MSG_NOSIGNAL 0
#endif

#define CAPACITY (128 * 1024)
/* Each write wakes the peer, so answers wait for each other: until there are this many, or this long. */
#define MOST_WAITING 8
#define LONGEST_WAIT_NS 1000000

typedef struct {
    PyObject_HEAD
    /* Only its holder sends from the buffer or removes from it. Its holder has no GIL. */
    pthread_mutex_t removing;
    /* What ended a write, also under that lock. A socket reports some errors only once. */
    int error;
    /* Guards all that follows. Nothing waits under it, so that appending never waits for a write. */
    pthread_mutex_t lock;
    pthread_cond_t due;
    char *buffer;
    size_t length;
    int fd, waiting;
    bool has_sender, is_due;
} Answers;

static size_t length_of(Answers *self) {
    pthread_mutex_lock(&self->lock);
    size_t length = self->length;
    pthread_mutex_unlock(&self->lock);
    return length;
}

static void remove_first(Answers *self, size_t count) {
    pthread_mutex_lock(&self->lock);
    memmove(self->buffer, self->buffer + count, self->length -= count);
    pthread_mutex_unlock(&self->lock);
}

/* Whether the socket took all that there was. */
static bool write_some(Answers *self) {
    pthread_mutex_lock(&self->removing);
    pthread_mutex_lock(&self->lock);
    size_t length = self->length;
    int fd = self->fd;
    pthread_mutex_unlock(&self->lock);
    ssize_t sent = length ? send(fd, self->buffer, length, MSG_DONTWAIT | MSG_NOSIGNAL) : 0;
    if (sent > 0) remove_first(self, (size_t)sent);
    if (sent < 0 && errno != EAGAIN && errno != EINTR && !self->error) self->error = errno;
    pthread_mutex_unlock(&self->removing);
    return sent == (ssize_t)length;
}

static void wait_until_due(Answers *self) {
#ifdef __APPLE__
    pthread_cond_timedwait_relative_np(&self->due, &self->lock, &(struct timespec){0, LONGEST_WAIT_NS});
#else
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    if ((until.tv_nsec += LONGEST_WAIT_NS) >= 1000000000) until.tv_sec++, until.tv_nsec -= 1000000000;
    pthread_cond_timedwait(&self->due, &self->lock, &until);
#endif
}

static PyObject *send_until_quiet(Answers *self, PyObject *args) {
    int looks, quiet = 0;
    bool is_whole = true;
    if (!PyArg_ParseTuple(args, "i", &looks)) return NULL;
    Py_BEGIN_ALLOW_THREADS
    for (bool stays = true; stays; is_whole = write_some(self)) {
        pthread_mutex_lock(&self->lock);
        /* The last write follows the clearing of this, so that nothing is appended after it. */
        stays = self->has_sender = is_whole && quiet < looks;
        if (stays && !self->is_due) wait_until_due(self);
        quiet = self->waiting ? 0 : quiet + 1;
        self->waiting = 0, self->is_due = false;
        pthread_mutex_unlock(&self->lock);
    }
    Py_END_ALLOW_THREADS
    return PyBool_FromLong(is_whole);
}

static PyObject *append(Answers *self, PyObject *args) {
    int fd, may_wait;
    const char *frame;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "iy#p", &fd, &frame, &size, &may_wait)) return NULL;
    pthread_mutex_lock(&self->lock);
    bool has_room = self->has_sender && (size_t)size <= CAPACITY - self->length, wakes = false;
    if (has_room) {
        memcpy(self->buffer + self->length, frame, (size_t)size);
        self->length += (size_t)size, self->fd = fd;
        wakes = (!may_wait || ++self->waiting >= MOST_WAITING) && !self->is_due;
        self->is_due |= wakes;
    }
    pthread_mutex_unlock(&self->lock);
    if (wakes) pthread_cond_signal(&self->due);
    return PyBool_FromLong(has_room);
}

static PyObject *take(Answers *self, PyObject *Py_UNUSED(unused)) {
    /* What is being sent still counts, so with none there is no write to wait for. */
    if (!length_of(self)) Py_RETURN_NONE;
    size_t length;
    int error;
    Py_BEGIN_ALLOW_THREADS
    /* Before the wait for the GIL, which may be long. */
    write_some(self);
    pthread_mutex_lock(&self->removing);
    length = length_of(self), error = self->error;
    remove_first(self, length);
    pthread_mutex_unlock(&self->removing);
    Py_END_ALLOW_THREADS
    if (error) return errno = error, PyErr_SetFromErrno(PyExc_OSError);
    /* The bytes are still there, since nobody appends while another takes. */
    return PyBytes_FromStringAndSize(self->buffer, (Py_ssize_t)length);
}

static PyObject *flush(Answers *self, PyObject *Py_UNUSED(unused)) {
    Py_BEGIN_ALLOW_THREADS
    write_some(self);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static PyObject *new_answers(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(keywords)) {
    Answers *self = (Answers *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    condition_init(&self->due);
    pthread_mutex_init(&self->removing, NULL);
    pthread_mutex_init(&self->lock, NULL);
    if ((self->buffer = malloc(CAPACITY))) return (PyObject *)self;
    Py_DECREF(self);
    return PyErr_NoMemory();
}

static void free_answers(Answers *self) {
    pthread_cond_destroy(&self->due);
    pthread_mutex_destroy(&self->removing);
    pthread_mutex_destroy(&self->lock);
    free(self->buffer);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef methods[] = {
    {"append", (PyCFunction)append, METH_VARARGS, NULL},
    {"send_until_quiet", (PyCFunction)send_until_quiet, METH_VARARGS, NULL},
    {"take", (PyCFunction)take, METH_NOARGS, NULL},
    {"flush", (PyCFunction)flush, METH_NOARGS, NULL},
    {0},
};

PyTypeObject AnswersType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "telo_abi.carriers._framed.Answers",
    .tp_basicsize = sizeof(Answers),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = new_answers,
    .tp_dealloc = (destructor)free_answers,
    .tp_methods = methods,
};
