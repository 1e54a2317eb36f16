/* What the test hosts share. Each prints one JSON value a line, for a test to judge. */
#ifndef TEST_HOST_H
#define TEST_HOST_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernel.h"

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition), _exit(3)))

#define HELLO "{\"generation\":6,\"kernel\":{\"telo\":\"0.0.0\",\"runtime\":{\"name\":\"c\",\"version\":\"11\"}}}"
#define BIND "{\"controller\":\"pkg:telo/local/dylib#%s\",\"kind\":\"Test.Resource\"}"
#define CREATE \
    "{\"controller\":%.*s,\"manifest\":{},\"module\":{\"name\":\"Test\"},\"ownerPrefix\":\"test\"," \
    "\"instance\":{\"id\":\"%s\",\"ref\":{\"kind\":\"Test.Resource\",\"name\":\"%s\"}}}"
#define INVOKE "{\"instance\":\"%s\",\"context\":{\"cancellation\":{\"source\":\"c1\"}},\"inputs\":%s}"

/* Prints a line, and frees it. */
void say(char *line);

/* Opens an artifact and the session s1. On failure it prints the error, and returns NULL. */
Kernel *open_session(const char *artifact);

/* Binds a controller, and creates an instance whose handle is the controller's name. */
void create(Kernel *kernel, const char *name);

char *invoke(Kernel *kernel, const char *name, const char *inputs, uint32_t flags);

/* Closes, insisting that everything stops. */
void close_cleanly(Kernel *kernel);

/* Runs `body` on `count` threads that set off together, passing each its number, and waits for them. */
void together(int count, void (*body)(int));

#endif
