#define _GNU_SOURCE
#include "ending.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#ifdef __APPLE__
#include <sys/event.h>
#else
#include <dirent.h>
#include <sys/syscall.h>
#endif

#define COUNT(array) (sizeof array / sizeof *array)

/* How long an output may take nothing. */
enum { PATIENCE_MS = 500, TICK_MS = 50 };

static struct {
    int number;
    const char *name;
    struct sigaction previous;
} endings[] = {{.number = SIGINT, .name = "SIGINT"}, {.number = SIGTERM, .name = "SIGTERM"}, {.number = SIGHUP, .name = "SIGHUP"}};

static int connection = -1, null_device = -1, wake[2] = {-1, -1};
static pid_t owner;
static double allowance;
static void (*say_overdue)(void);
static _Atomic(const char *) first_signal;
static atomic_bool begun;

void ending_fill_standard_streams(void) {
    int fd;
    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO) {}
    if (fd >= 0) close(fd);
}

static short events_of(int fd, int wait_ms) {
    struct pollfd output = {fd, POLLOUT, 0};
    return poll(&output, 1, wait_ms) < 0 ? POLLOUT : output.revents;
}

void ending_say(int fd, const char *text) {
    for (size_t left = strlen(text); left && events_of(fd, PATIENCE_MS);) {
        /* A pipe that has any room has this much. */
        ssize_t written = write(fd, text, left < PIPE_BUF ? left : PIPE_BUF);
        if (written < 0 && errno != EINTR) return;
        if (written > 0) text += written, left -= (size_t)written;
    }
}

static void discard(int output) { dup2(null_device, output); }

#ifdef __APPLE__
static void restart_writes(void) {}

/* poll() there arms a filter that fires once, so a hang-up that follows data is never reported. */
static void await_the_end(void) {
    struct kevent wanted[4], event;
    int queue = kqueue();
    EV_SET(&wanted[0], connection, EVFILT_READ, EV_ADD | EV_CLEAR, NOTE_LOWAT, INT_MAX, NULL);
    EV_SET(&wanted[1], wake[0], EVFILT_READ, EV_ADD, 0, 0, NULL);
    EV_SET(&wanted[2], STDOUT_FILENO, EVFILT_WRITE, EV_ADD | EV_CLEAR, 0, 0, NULL);
    EV_SET(&wanted[3], STDERR_FILENO, EVFILT_WRITE, EV_ADD | EV_CLEAR, 0, 0, NULL);
    /* One by one, since not every kind of output can be watched. */
    for (size_t i = 0; i < COUNT(wanted); i++) kevent(queue, &wanted[i], 1, NULL, 0, NULL);
    for (;;) {
        if (kevent(queue, NULL, 0, &event, 1, NULL) < 0) {
            if (errno == EINTR) continue;
            while (read(wake[0], &(char){0}, 1) < 0 && errno == EINTR) {}
            return;
        }
        bool closed = event.flags & EV_EOF;
        if (event.filter == EVFILT_READ && (closed || (int)event.ident == wake[0])) return;
        if (closed) discard((int)event.ident);
    }
}
#else
static void do_nothing(int number) { (void)number; }

/* A thread stuck in a write may hold a lock that an inverse needs, such as a log handler's. Interrupted, its write
 * starts again on whatever the descriptor is now. */
static void restart_writes(void) {
    DIR *threads = opendir("/proc/self/task");
    if (!threads) return;
    sigaction(SIGWINCH, &(struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_RESTART | SA_ONSTACK}, NULL);
    for (struct dirent *each; (each = readdir(threads));)
        if (atoi(each->d_name)) syscall(SYS_tgkill, owner, atoi(each->d_name), SIGWINCH);
    closedir(threads);
}

static void await_the_end(void) {
    struct pollfd watched[] = {{connection, POLLRDHUP, 0}, {wake[0], POLLIN, 0}, {STDOUT_FILENO, 0, 0}, {STDERR_FILENO, 0, 0}};
    while (!watched[0].revents && !watched[1].revents) {
        if (poll(watched, COUNT(watched), -1) < 0) continue;
        for (struct pollfd *output = &watched[2]; output < watched + COUNT(watched); output++) {
            if (!output->revents) continue;
            /* The poll may have been of a file that a controller has since replaced. */
            if (events_of(output->fd, 0) & (POLLERR | POLLHUP)) discard(output->fd);
            if (output->revents & POLLNVAL) output->fd = -1;
        }
    }
}
#endif

/* Without a reader, or on a device with no room. */
static bool is_broken(int output) {
    short events = events_of(output, 0);
    return events & (POLLERR | POLLHUP) || (events & POLLOUT && !isatty(output) && write(output, "", 0) < 0);
}

void ending_begin(void) {
    if (getpid() != owner) return;
    if (!atomic_exchange(&begun, true)) (void)!write(wake[1], "", 1);
    for (int output = STDOUT_FILENO; output <= STDERR_FILENO; output++)
        if (is_broken(output)) discard(output);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* No event says that a descriptor has become full, so this looks. */
static void keep_outputs_moving(double deadline) {
    double moved[] = {0, now(), now()};
    while (now() < deadline) {
        poll(NULL, 0, TICK_MS);
        for (int output = STDOUT_FILENO; output <= STDERR_FILENO; output++) {
            short events = events_of(output, 0);
            if (events) moved[output] = now();
            if (events & (POLLERR | POLLHUP)) discard(output);
            else if (now() - moved[output] > PATIENCE_MS * 1e-3) discard(output), restart_writes();
        }
    }
}

static void *exit_overdue(void *unused) {
    say_overdue();
    _exit(1);
    return unused;
}

static void *watch(void *unused) {
    await_the_end();
    ending_begin();
    keep_outputs_moving(now() + allowance);
    pthread_t speaker;
    pthread_create(&speaker, NULL, exit_overdue, NULL);
    keep_outputs_moving(now() + 2 * PATIENCE_MS * 1e-3);
    _exit(1);
    return unused;
}

static void on_signal(int number) {
    int error = errno;
    size_t which = 0;
    while (endings[which].number != number) which++;
    if (getpid() == owner) {
        atomic_compare_exchange_strong(&first_signal, &(const char *){NULL}, endings[which].name);
        shutdown(connection, SHUT_RDWR);
        (void)!write(wake[1], "", 1);
    } else {
        /* A forked child is the controller's own process. */
        sigaction(number, &endings[which].previous, NULL);
        raise(number);
    }
    errno = error;
}

void ending_catch_signals(void) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_ONSTACK};
    for (size_t i = 0; i < COUNT(endings); i++) {
        sigaction(endings[i].number, NULL, &endings[i].previous);
        if (endings[i].number != SIGHUP || endings[i].previous.sa_handler != SIG_IGN)
            sigaction(endings[i].number, &action, NULL);
    }
}

const char *ending_signal(void) { return first_signal; }

/* While a child held the connection, the kernel would not see this process die. */
static void let_go_in_child(void) {
    if (connection < 0) return;
    dup2(null_device, connection);
    fcntl(connection, F_SETFD, FD_CLOEXEC);
    connection = -1;
}

bool ending_watch(int fd, double seconds, void (*overdue)(void)) {
    connection = fd, allowance = seconds, say_overdue = overdue, owner = getpid();
    if ((null_device = open("/dev/null", O_RDWR | O_CLOEXEC)) < 0 || pipe(wake) < 0) return false;
    fcntl(wake[0], F_SETFD, FD_CLOEXEC);
    fcntl(wake[1], F_SETFD, FD_CLOEXEC);
    fcntl(wake[1], F_SETFL, O_NONBLOCK);
    pthread_atfork(NULL, NULL, let_go_in_child);
    pthread_t watcher;
    if ((errno = pthread_create(&watcher, NULL, watch, NULL))) return false;
    pthread_detach(watcher);
    return true;
}
