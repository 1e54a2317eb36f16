/* The one state that all the loaders in a process share. Its layout is frozen. */
#ifndef TELO_PROCESS_H
#define TELO_PROCESS_H

#include <pthread.h>
#include <sys/types.h>

typedef struct {
    /* Held from before a Python is looked for until a bundle has attached. Guards the rest, but for `pid`. */
    pthread_mutex_t lock;
    /* The process in which a loader first took the lock. A forked child must not wait for it. */
    _Atomic pid_t pid;
    int started; /* whether a loader started the interpreter, rather than the host */
    char *failure; /* why it would not start; a second try would fail differently */
} Process;

Process *shared_process(void);

/* The folder that this loader is in, as it was when the kernel opened it. NULL if that is unknown. */
const char *bundle_folder(void);

#endif
