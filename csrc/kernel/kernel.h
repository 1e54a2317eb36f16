/* The kernel's side of the ABI carrier: correlation, waiting and the first cause. Any thread may call. */
#ifndef TELO_KERNEL_H
#define TELO_KERNEL_H

#include "library.h"

typedef struct Kernel Kernel;

/* Serves a controller's message on the thread that sent it. For a request it returns the response's payload,
 * from malloc; for a notification, NULL. */
typedef char *(*KernelHandler)(Kernel *kernel, void *user, const TeloMessage *message, bool is_request);

/* NULL on failure, with an error payload in `*failure`, from malloc. */
Kernel *kernel_open(const char *path, KernelHandler handler, void *user, char **failure);

/* Sends a request and waits. Returns the response's payload or, once terminal, the cause; from malloc. */
char *kernel_ask(Kernel *kernel, const char *type, const char *session, const char *payload, uint32_t flags);

/* Sends a notification. False once terminal. */
bool kernel_tell(Kernel *kernel, const char *type, const char *session, const char *payload, Span chunk);

/* Closes the carrier instance, and fails what is pending. NULL, or what did not stop, from malloc. */
char *kernel_close(Kernel *kernel, uint32_t timeout_ms);

/* After `kernel_close`, once no thread is using it. The memory lasts until the controller has released it too. */
void kernel_drop(Kernel *kernel);

#endif
