/* A library that keeps something for a thread, and takes its time to clean up when that thread ends. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void clean_up(void *unused) {
    (void)unused;
    usleep(300 * 1000);
    puts("\"cleaned up\"");
    fflush(stdout);
}

int keep(void) {
    static pthread_key_t key;
    return pthread_key_create(&key, clean_up) || pthread_setspecific(key, &key);
}
