/* A small kernel with no Python linked: it drives one controller through its whole life, and prints the result.
 *
 *     kernel ARTIFACT NAME INPUTS [CONFIG]
 */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

#define MAX_EFFECTS 1024
#define SPAN(span) (int)(span).len, (const char *)(span).ptr

static Kernel *kernel;
static bool failed;
static char *inverses[MAX_EFFECTS];
static atomic_int effects;

/* What a controller may ask of this kernel: to register an inverse, and to log. */
static char *serve(Kernel *self, void *user, const TeloMessage *message, bool is_request) {
    Span type = span_in(message->type), body = span_in(message->payload);
    (void)self, (void)user;
    if (span_is(type, "Log.Write")) fprintf(stderr, "log: %.*s\n", SPAN(json_member(body, "message")));
    if (!is_request) return NULL;
    int effect = span_is(type, "Effect.Register") ? effects++ : MAX_EFFECTS;
    if (effect >= MAX_EFFECTS) {
        char *explanation = text_of("this example kernel does not serve %.*s", SPAN(type));
        char *payload = json_failure("ERR_CONTROLLER_HOST_INCOMPATIBLE", span_of(explanation));
        free(explanation);
        return payload;
    }
    inverses[effect] = text_of("%.*s", SPAN(json_member(body, "inverse")));
    return text_of("{\"ok\":{\"effect\":\"e%d\"}}", effect);
}

static void complain(char *payload) {
    char *code = error_member(payload, "code"), *message = error_member(payload, "message");
    fprintf(stderr, "%s: %s\n", code, message);
    free(code), free(message), free(payload);
    failed = true;
}

/* Sends a request, whose payload it frees. Returns the `ok` body, which lasts until the next call. */
static Span ask(const char *type, char *payload) {
    static char *answer;
    free(answer);
    answer = kernel_ask(kernel, type, strcmp(type, "Session.Hello") ? "s1" : NULL, payload, TELO_MAY_BLOCK);
    free(payload);
    Span ok = json_member(span_of(answer), "ok");
    if (!ok.ptr) complain(strdup(answer));
    return ok;
}

/* Init and Run answer with a lazy chain, whose steps the kernel performs in order. */
static void perform(Span answer) {
    Span chain = json_member(answer, "chain"), step;
    JsonCursor steps = {json_member(chain, "steps"), false};
    int count = 0;
    while (json_next(&steps, NULL, &step) == 1) count++;
    char *id = text_of("%.*s", SPAN(json_member(chain, "id")));
    for (int i = 0; i < count && !failed; i++)
        ask("Effect.Perform", text_of("{\"instance\":\"h1\",\"chain\":%s,\"step\":%d}", id, i));
    free(id);
}

static bool lists(Span entry_points, const char *quoted) {
    JsonCursor cursor = {entry_points, false};
    for (Span each; json_next(&cursor, NULL, &each) == 1;)
        if (span_is(each, quoted)) return true;
    return false;
}

static void live(Span created, const char *inputs) {
    static const char context[] = "\"context\":{\"cancellation\":{\"source\":\"c1\"}}";
    Span entry_points = json_member(created, "entryPoints"), answer = {0};
    bool runs = lists(entry_points, "\"run\""), invokes = lists(entry_points, "\"invoke\"");
    bool calls = lists(entry_points, "\"call\""), provides = lists(entry_points, "\"provide\"");
    perform(ask("Controller.Init", text_of("{\"instance\":\"h1\"}")));
    if (!failed && runs) perform(ask("Controller.Run", text_of("{\"instance\":\"h1\",%s}", context)));
    if (failed) return;
    if (invokes) answer = ask("Controller.Invoke", text_of("{\"instance\":\"h1\",%s,\"inputs\":%s}", context, inputs));
    else if (calls) answer = ask("Callable.Call", text_of("{\"instance\":\"h1\",\"args\":%s}", inputs));
    else if (provides) answer = ask("Controller.Provide", text_of("{\"instance\":\"h1\"}"));
    if (answer.ptr) printf("%.*s\n", SPAN(json_member(answer, invokes || calls ? "result" : "value")));
}

int main(int argc, char **argv) {
    if (argc < 4 || argc > 5) return fputs("usage: kernel ARTIFACT NAME INPUTS [CONFIG]\n", stderr), 2;
    char *failure;
    if (!(kernel = kernel_open(argv[1], serve, NULL, &failure))) return complain(failure), 1;

    ask("Session.Hello", text_of("{\"generation\":6,\"kernel\":{\"telo\":\"0.0.0\",\"runtime\":"
                                 "{\"name\":\"c\",\"version\":\"11\"}}}"));
    ask("Session.Open", text_of("{\"session\":\"s1\"}"));
    char *purl = text_of("pkg:telo/local/dylib#%s", argv[2]), *quoted = json_quote(span_of(purl));
    Span bound = ask("Controller.Bind", text_of("{\"controller\":%s,\"kind\":\"Demo.Resource\"}", quoted));
    free(purl), free(quoted);
    if (!failed) {
        Span created = ask("Controller.Create",
                           text_of("{\"controller\":%.*s,\"manifest\":%s,\"module\":{\"name\":\"Demo\"},"
                                   "\"instance\":{\"id\":\"h1\",\"ref\":{\"kind\":\"Demo.Resource\",\"name\":\"demo\"}},"
                                   "\"ownerPrefix\":\"demo\"}",
                                   SPAN(json_member(bound, "controller")), argc == 5 ? argv[4] : "{}"));
        if (!failed) live(created, argv[3]);
        for (int i = effects < MAX_EFFECTS ? effects : MAX_EFFECTS; i-- > 0; free(inverses[i]))
            ask("Effect.Revert", text_of("{\"instance\":\"h1\",\"effect\":\"e%d\",\"inverse\":%s}", i, inverses[i]));
        ask("Controller.Destroy", text_of("{\"instance\":\"h1\"}"));
    }
    ask("Session.Close", text_of("{\"session\":\"s1\"}"));
    if ((failure = kernel_close(kernel, 5000))) complain(failure);
    kernel_drop(kernel);
    return failed;
}
