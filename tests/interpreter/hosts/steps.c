/* A host that takes the steps in its arguments, in order. */
#include <dlfcn.h>
#include <locale.h>
#include <signal.h>
#include <stdio_ext.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "host.h"

static char **next;
static Kernel *kernel;
static uint32_t flags = TELO_MAY_BLOCK;

static void take_steps(void);

static void on_signal(int number) { (void)number; }

/* What a guest must leave as it found it. */
static void print_state(void) {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    printf("{\"locale\":\"%s\",\"stdin\":%zu,\"signals\":{", setlocale(LC_ALL, NULL), __fbufsize(stdin));
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        /* The C library adds a flag of its own whenever it sets an action. */
        int options = action.sa_flags & (SA_ONSTACK | SA_RESTART | SA_SIGINFO | SA_NODEFER | SA_RESETHAND);
        printf("%s\"%d\":[%zu,%d,%d]", number > 1 ? "," : "", number, (size_t)action.sa_handler, options,
               sigismember(&mask, number));
    }
    printf("},\"environ\":[");
    for (char **entry = environ; *entry; entry++) {
        char *quoted = json_quote(span_of(*entry));
        printf("%s%s", entry == environ ? "" : ",", quoted);
        free(quoted);
    }
    say(strdup("]}"));
}

static void *on_thread(void *unused) { return take_steps(), unused; }

static void go_on_in_a_thread(size_t stack) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, stack) == 0);
    CHECK(pthread_create(&thread, &attributes, on_thread, NULL) == 0);
    pthread_join(thread, NULL);
}

static void go_on_in_a_coroutine(size_t stack) {
    static ucontext_t outer, inner;
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = malloc(stack), .ss_size = stack};
    inner.uc_link = &outer;
    makecontext(&inner, take_steps, 0);
    swapcontext(&outer, &inner);
    free(inner.uc_stack.ss_sp);
}

static void go_on_in_a_child(void) {
    int status;
    pid_t child = fork();
    if (child == 0) alarm(60), take_steps(), _exit(0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    while (strcmp(*next++, "end") != 0) {}
}

/* Starts a Python as another embedder might, and lets go of its GIL. */
static void embed(const char *library, const char *interpreter) {
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    CHECK(handle);
    char *path = strdup(interpreter);
    *strrchr(path, '/') = 0;
    setenv("PATH", path, 1);
    free(path);
    ((void (*)(int))dlsym(handle, "Py_InitializeEx"))(0);
    ((void *(*)(void))dlsym(handle, "PyEval_SaveThread"))();
}

static void take_steps(void) {
    for (const char *step; *next && strcmp(step = *next++, "end") != 0;) {
#define IS(name) (strcmp(step, name) == 0)
        if (IS("open")) kernel = open_session(*next++);
        else if (IS("create")) create(kernel, *next++);
        else if (IS("invoke")) say(invoke(kernel, next[0], next[1], flags)), next += 2;
        else if (IS("lend")) flags = (uint32_t)atoi(*next++);
        else if (IS("close")) say(kernel_close(kernel, (uint32_t)atoi(*next++)) ?: strdup("null"));
        else if (IS("unload")) close_cleanly(kernel), kernel_drop(kernel);
        else if (IS("state")) print_state();
        else if (IS("setlocale")) setlocale(LC_ALL, "");
        else if (IS("handle")) signal(atoi(*next++), on_signal);
        else if (IS("raise")) kill(getpid(), atoi(*next++));
        else if (IS("thread")) go_on_in_a_thread((size_t)atoi(*next++) << 10);
        else if (IS("coroutine")) go_on_in_a_coroutine((size_t)atoi(*next++) << 10);
        else if (IS("fork")) go_on_in_a_child();
        else if (IS("embed")) embed(next[0], next[1]), next += 2;
        else if (IS("pause")) usleep((useconds_t)atoi(*next++) * 1000);
        else if (IS("die")) _exit(0);
        else if (IS("pythons")) {
            char *command = text_of("PATH=/usr/bin:/bin; grep -o '/.*/libpython.*' /proc/%d/maps | sort -u | sed 's/.*/\"&\"/'", getpid());
            CHECK(system(command) == 0);
            free(command);
        } else {
            sigset_t one;
            int number = atoi(*next++);
            sigemptyset(&one), sigaddset(&one, number);
            if (IS("block")) pthread_sigmask(SIG_BLOCK, &one, NULL);
            else CHECK(IS("await") && sigtimedwait(&one, NULL, &(struct timespec){30, 0}) == number);
        }
    }
}

int main(int argc, char **argv) {
    (void)argc;
    signal(SIGINT, SIG_DFL); /* A shell's background job starts with it ignored. */
    next = argv + 1;
    take_steps();
    return 0;
}
