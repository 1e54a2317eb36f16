/* close_race ARTIFACT ROUNDS: eight threads call until a ninth has closed. Each prints how it ended. */
#include "host.h"

#define CALLERS 8

static Kernel *kernel;
static atomic_int completed;
static int close_after;

static void call_or_close(int number) {
    if (number == CALLERS) {
        while (completed < close_after) sched_yield();
        close_cleanly(kernel);
        return;
    }
    char *answer, *inputs = text_of("%d", number), *expected = text_of("{\"ok\":{\"result\":%d}}", number);
    const char *name = number & 2 ? "echo_async" : "echo";
    while (strcmp(answer = invoke(kernel, name, inputs, number & TELO_MAY_BLOCK), expected) == 0) free(answer), completed++;
    say(answer);
    free(inputs), free(expected);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    for (int round = 0; round < atoi(argv[2]); round++) {
        CHECK(kernel = open_session(argv[1]));
        create(kernel, "echo"), create(kernel, "echo_async");
        completed = 0;
        close_after = round * 7;
        together(CALLERS + 1, call_or_close);
        kernel_drop(kernel);
    }
    return 0;
}
