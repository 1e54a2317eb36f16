/* The C ABI of the Telo controller protocol, generation 6.
 *
 * This header is the whole contract between a kernel and a controller library. The kernel opens the library,
 * resolves TELO_ENTRY_SYMBOL, checks the table it returns and calls `open` with a table of its own. From then on
 * both sides exchange the protocol's messages through the same three slots: `request`, `notify` and `respond`.
 * A new message never needs a new slot. Section numbers (§) are those of the protocol's specification.
 *
 * Each slot is tagged with the threads that may call it and with who owns its arguments.
 *
 *   [any thread]  May be called from any thread, concurrently, and from inside any other slot of either table.
 *   [borrowed]    Valid until the slot returns. The callee copies what it keeps.
 *   [out]         Arrives empty. What the callee leaves there belongs to the caller, which hands it to the `free`
 *                 of the table whose slot it called.
 *
 * Layouts are frozen. Slots are only ever appended to a table, and `size` says how many it has.
 */
#ifndef TELO_ABI_H
#define TELO_ABI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The protocol's generation, and the `abi_version` of both tables. */
#define TELO_ABI_VERSION 6

/* The name of the one function a library exports. A kernel always resolves this one, and passes the fragment of a
 * controller's PURL in Controller.Bind. */
#define TELO_ENTRY_SYMBOL "telo_controller__default"

/* The statuses of a slot. Any other value, and TELO_PENDING from a slot other than `request`, is refused. */

/* From `request`: answered, and `out` holds the response's payload, {"ok":...} or {"error":...}. An error code
 * inside a response never ends the carrier. From any other slot: done, and `out` is empty. */
#define TELO_OK 0

/* The carrier instance is terminal, and `out` holds {"error":{"code":...,"message":...}} with its first cause.
 * From `close`: the error names what did not stop in time. */
#define TELO_ERR 1

/* From `request` only. The answer comes exactly once through the caller's `respond`, with the request's id, type
 * and session, on any thread, and possibly before `request` returns. `out` is empty. */
#define TELO_PENDING 2

/* A flag of `request` that lends the calling thread: the callee may run the handler on it, which is the fast path.
 * The caller promises that the answers, credit and signals the handler may wait for will come inline or from
 * another thread. So a kernel that serves its host table from a queue on its only thread does not pass it.
 * Without it the callee never waits for a handler. A request may be TELO_PENDING either way. Unknown flags are
 * ignored. */
#define TELO_MAY_BLOCK 1u

/* `len` bytes at `ptr`, with no terminator. A buffer of all zeros is empty. `cap` means something only to the side
 * that made the buffer; the other side passes it back unchanged. */
typedef struct TeloBuf {
    uint8_t *ptr;
    size_t len;
    size_t cap;
} TeloBuf;

/* One envelope (§3.2). The struct and all four buffers are borrowed for the call that carries them. */
typedef struct TeloMessage {
    /* Even when the kernel began the exchange, odd when the controller did, notifications included; a response
     * repeats its request's. At most 2^53 - 1. */
    uint64_t id;
    /* The message's name in bare UTF-8, such as Controller.Invoke. */
    TeloBuf type;
    /* The session's id in bare UTF-8. A NULL `ptr` is the null session. */
    TeloBuf session;
    /* Exactly the typed frame of the envelope's payload. */
    TeloBuf payload;
    /* The raw bytes of a Channel.Data. Empty in every other message. */
    TeloBuf chunk;
} TeloMessage;

/* The kernel's table, which a controller calls. `ctx` is the first argument of each slot but `free`.
 *
 * The controller holds none of its own locks while it is inside one of these slots. */
typedef struct TeloHost {
    uint32_t abi_version; /* TELO_ABI_VERSION */
    uint32_t size;        /* sizeof(TeloHost) */

    /* The kernel's own. It stays valid until `release`. */
    void *ctx;

    /* Asks the kernel. The controller passes TELO_MAY_BLOCK only with the protocol's synchronous requests (§2).
     * TELO_ERR from this slot or the next two is the kernel's refusal: the controller records it as the cause and
     * does not call `refuse`.
     * [any thread] [borrowed: message] [out] */
    int32_t (*request)(void *ctx, const TeloMessage *message, uint32_t flags, TeloBuf *out);

    /* Tells the kernel, which does not answer. It may wait for a transport, never for a handler.
     * [any thread] [borrowed: message] [out] */
    int32_t (*notify)(void *ctx, const TeloMessage *message, TeloBuf *out);

    /* Answers a request for which the controller returned, or is about to return, TELO_PENDING. The id is free for
     * reuse once this slot is entered. It never waits for a handler.
     * [any thread] [borrowed: message] [out] */
    int32_t (*respond)(void *ctx, const TeloMessage *message, TeloBuf *out);

    /* The controller refuses a message (§3.5), and `text` is its explanation in UTF-8. Called at most once, before the
     * call that carried the message returns. The carrier is now terminal: the kernel fails its own pending
     * requests, and any message that was already on its way to it. It must not block.
     * [any thread] [borrowed: text] */
    void (*refuse)(void *ctx, const uint8_t *text, size_t len);

    /* Takes back a buffer that a slot of this table left in `out`. It accepts an empty one.
     * [any thread] */
    void (*free)(TeloBuf buffer);

    /* The controller's last use of `ctx`. Called once, after `close` has been called and every other call into
     * this table has returned: inside `close`, or later on another thread. Never called if `open` failed.
     * [any thread] */
    void (*release)(void *ctx);
} TeloHost;

/* The controller's table, which a kernel calls. It is static, and valid for the life of the process. `self` is
 * what `open` returned.
 *
 * A message is validated, and applied or queued in order, before its slot returns. To order two messages, wait for
 * the first slot to return. */
typedef struct TeloController {
    uint32_t abi_version; /* TELO_ABI_VERSION */
    uint32_t size;        /* sizeof(TeloController) */

    /* Makes one carrier instance; a library may have several. It copies `host`. The result is a token that is
     * never reused, so a call that arrives after `close` is safe. On failure it returns NULL, and `out` holds an
     * error payload coded ERR_CONTROLLER_HOST_INCOMPATIBLE that names the cause and the remedy.
     * [any thread] [borrowed: host] [out] */
    void *(*open)(const TeloHost *host, TeloBuf *out);

    /* Asks the controller. Record the id before the call, since `respond` may come before it returns. A request
     * that was already answered through `respond` never returns TELO_OK.
     * [any thread] [borrowed: message] [out] */
    int32_t (*request)(void *self, const TeloMessage *message, uint32_t flags, TeloBuf *out);

    /* Tells the controller, which does not answer. It never waits for a handler.
     * [any thread] [borrowed: message] [out] */
    int32_t (*notify)(void *self, const TeloMessage *message, TeloBuf *out);

    /* Answers a request for which the kernel returned, or is about to return, TELO_PENDING. It never waits for a
     * handler.
     * [any thread] [borrowed: message] [out] */
    int32_t (*respond)(void *self, const TeloMessage *message, TeloBuf *out);

    /* Ends the carrier instance: cancels running work, reverts effects newest first and flushes sinks, waiting at
     * most `timeout_ms`, and not at all when called from inside a slot. It is idempotent and allowed on a terminal
     * carrier; it is also how a kernel that refuses tells the controller. Later messages get TELO_ERR with the
     * first cause, or else ERR_CONTROLLER_HOST_EXITED. The kernel fails its own pending requests.
     * [any thread] [out] */
    int32_t (*close)(void *self, uint32_t timeout_ms, TeloBuf *out);

    /* Takes back a buffer that a slot of this table left in `out`, before or after `close`. It accepts an empty
     * one, and waits for nothing.
     * [any thread] */
    void (*free)(TeloBuf buffer);
} TeloController;

/* The type of TELO_ENTRY_SYMBOL, for the result of dlsym. */
typedef const TeloController *(*TeloEntry)(void);

/* Returns the library's table. It starts nothing and cannot fail.
 * [any thread] */
const TeloController *telo_controller__default(void);

#ifdef __cplusplus
}
#endif

#endif
