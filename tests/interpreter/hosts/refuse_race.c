/* refuse_race ARTIFACT ROUNDS: 16 threads send bad messages while others call, respond and close.
 * Each round has a host table of its own, which checks what reaches it. It prints how many rounds were refused. */
#include <dlfcn.h>

#include "host.h"

#define BAD 16
#define CALLERS 4

static const TeloController *table;
static void *self;
static int round_number;
static atomic_uint_fast64_t next_id;
static atomic_int refusals, releases, inside, answers, lively;
static atomic_bool closing;
static _Atomic(char *) cause;
static _Atomic uint64_t asked[CALLERS * 64];
static _Thread_local bool forbidden; /* this thread's call began after the carrier was seen to be terminal */

static TeloMessage message_of(uint64_t id, const char *type, const char *session, const char *payload) {
    return (TeloMessage){id, buffer_of(span_of(type)), buffer_of(span_of(session)), buffer_of(span_of(payload)), {0}};
}

static void enter(void) {
    inside++;
    CHECK(!releases && !forbidden);
}

static int32_t on_request(void *ctx, const TeloMessage *message, uint32_t flags, TeloBuf *out) {
    (void)ctx, (void)flags, (void)out;
    enter();
    for (size_t i = 0; i < sizeof asked / sizeof *asked; i++)
        if (atomic_compare_exchange_strong(&asked[i], &(uint64_t){0}, message->id)) break;
    inside--;
    return TELO_PENDING;
}

static int32_t on_message(void *ctx, const TeloMessage *message, TeloBuf *out) {
    (void)ctx, (void)message, (void)out;
    enter();
    answers++;
    inside--;
    return TELO_OK;
}

static void on_refuse(void *ctx, const uint8_t *text, size_t len) {
    (void)ctx;
    enter();
    CHECK(text && len);
    sched_yield();
    CHECK(++refusals == 1);
    inside--;
}

static void on_free(TeloBuf buffer) { CHECK(!buffer.ptr); }

static void on_release(void *ctx) {
    (void)ctx;
    CHECK(closing && !inside && ++releases == 1);
}

/* False once terminal. Every TELO_ERR must carry the same cause, and a violation only after `refuse`. */
static bool judge(int32_t status, TeloBuf out) {
    if (status == TELO_ERR) {
        char *mine = strndup((char *)out.ptr, out.len), *first = NULL;
        CHECK((strstr(mine, "VIOLATION") != NULL) == (refusals == 1));
        if (!atomic_compare_exchange_strong(&cause, &first, mine)) CHECK(strcmp(first, mine) == 0), free(mine);
    }
    table->free(out);
    return status != TELO_ERR;
}

static int32_t request(const char *type, const char *session, const char *payload, uint32_t flags) {
    TeloMessage message = message_of(next_id += 2, type, session, payload);
    TeloBuf out = {0};
    forbidden = cause != NULL;
    int32_t status = table->request(self, &message, flags, &out);
    CHECK(!forbidden || status == TELO_ERR);
    forbidden = false;
    judge(status, out);
    return status;
}

static void set_up(const char *type, const char *session, char *payload) {
    int before = answers;
    int32_t status = request(type, session, payload, 0);
    CHECK(status != TELO_ERR);
    while (status == TELO_PENDING && answers == before) sched_yield();
    free(payload);
}

static void respond_until_terminal(void) {
    for (size_t i = 0; !cause; i = (i + 1) % (sizeof asked / sizeof *asked)) {
        TeloMessage message = message_of(atomic_exchange(&asked[i], 0), "Event.Emit", "s1", "{\"ok\":{}}");
        TeloBuf out = {0};
        if (message.id) lively += judge(table->respond(self, &message, &out), out);
        else if (!i) sched_yield();
    }
}

static void act(int number) {
    if (number < BAD) {
        while (lively < round_number % 3 && !cause) usleep(100);
        CHECK(request(number % 2 ? "No.Such" : "Controller.Init", "s1", "{\"instance\":\"nobody\"}", number & 1) == TELO_ERR);
    } else if (number < BAD + CALLERS) {
        char *payload = text_of(INVOKE, "emit", "1");
        for (int i = 0; i < 60 && request("Controller.Invoke", "s1", payload, number & TELO_MAY_BLOCK) != TELO_ERR; i++)
            usleep(200);
        free(payload);
    } else if (number == BAD + CALLERS) {
        respond_until_terminal();
    } else {
        /* In every fourth round `close` races the refusal itself. */
        while (round_number % 4 ? !refusals : lively < round_number % 3 && !cause) usleep(50);
        TeloBuf out = {0};
        closing = true;
        if (table->close(self, 30000, &out) != TELO_OK) fprintf(stderr, "%.*s\n", (int)out.len, out.ptr), _exit(3);
        CHECK(request("Controller.Init", "s1", "{\"instance\":\"emit\"}", 0) == TELO_ERR);
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    TeloEntry entry;
    *(void **)&entry = dlsym(dlopen(argv[1], RTLD_NOW), TELO_ENTRY_SYMBOL);
    table = entry();
    TeloHost host = {TELO_ABI_VERSION, sizeof host, NULL, on_request, on_message, on_message, on_refuse, on_free, on_release};
    int refused = 0;
    for (round_number = 0; round_number < atoi(argv[2]); round_number++) {
        refusals = releases = lively = 0;
        closing = false;
        free(atomic_exchange(&cause, NULL));
        for (size_t i = 0; i < sizeof asked / sizeof *asked; i++) asked[i] = 0;
        CHECK(self = table->open(&host, &(TeloBuf){0}));
        set_up("Session.Hello", NULL, strdup(HELLO));
        set_up("Session.Open", "s1", strdup("{\"session\":\"s1\"}"));
        set_up("Controller.Bind", "s1", text_of(BIND, "emit"));
        set_up("Controller.Create", "s1", text_of(CREATE, 7, "\"ctrl1\"", "emit", "emit"));
        together(BAD + CALLERS + 2, act);
        while (!releases) sched_yield();
        CHECK(cause && (refusals == 1 || round_number % 4 == 0));
        refused += refusals;
    }
    say(text_of("%d", refused));
    return 0;
}
