/* Condition variables for timed waits. */
#ifndef TELO_CONDITIONS_H
#define TELO_CONDITIONS_H

#include <pthread.h>
#include <time.h>

/* Its deadlines are by CLOCK_MONOTONIC, except on macOS, which offers only CLOCK_REALTIME. */
static inline void condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
#ifndef __APPLE__
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
#endif
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

#endif
