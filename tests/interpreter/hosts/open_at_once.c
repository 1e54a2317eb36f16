/* open_at_once FIRST SECOND: 16 threads each open one of two artifacts, and ask it who it is. */
#include <dlfcn.h>

#include "host.h"

static char **artifacts;

static void open_and_ask(int number) {
    Kernel *kernel = open_session(artifacts[number % 2]);
    CHECK(kernel);
    create(kernel, "who");
    char *answer = invoke(kernel, "who", "{}", TELO_MAY_BLOCK);
    say(text_of("[%d,%s]", number % 2, answer));
    free(answer);
    close_cleanly(kernel);
    kernel_drop(kernel);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    artifacts = argv + 1;
    /* Loading starts nothing, and ThreadSanitizer cannot see the lock that orders two `dlopen`s. */
    CHECK(dlopen(artifacts[0], RTLD_NOW) && dlopen(artifacts[1], RTLD_NOW));
    together(16, open_and_ask);
    return 0;
}
