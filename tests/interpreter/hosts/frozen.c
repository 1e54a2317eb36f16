/* The released layout, on the 64-bit platforms that we ship to. Append; never edit. */
#include "telo_abi.h"

#include <assert.h>

#define AT(type, member, offset) static_assert(offsetof(type, member) == offset, #type "." #member)

AT(TeloBuf, ptr, 0); AT(TeloBuf, len, 8); AT(TeloBuf, cap, 16);
AT(TeloMessage, id, 0); AT(TeloMessage, type, 8); AT(TeloMessage, session, 32); AT(TeloMessage, payload, 56);
AT(TeloMessage, chunk, 80);
AT(TeloHost, abi_version, 0); AT(TeloHost, size, 4); AT(TeloHost, ctx, 8); AT(TeloHost, request, 16);
AT(TeloHost, notify, 24); AT(TeloHost, respond, 32); AT(TeloHost, refuse, 40); AT(TeloHost, free, 48);
AT(TeloHost, release, 56);
AT(TeloController, abi_version, 0); AT(TeloController, size, 4); AT(TeloController, open, 8);
AT(TeloController, request, 16); AT(TeloController, notify, 24); AT(TeloController, respond, 32);
AT(TeloController, close, 40); AT(TeloController, free, 48);
static_assert(sizeof(TeloBuf) == 24 && sizeof(TeloMessage) == 104, "these two cannot grow");
static_assert(TELO_ABI_VERSION == 6 && TELO_OK == 0 && TELO_ERR == 1 && TELO_PENDING == 2 && TELO_MAY_BLOCK == 1, "");

/* Each assignment compiles only while the slot keeps its signature. */
void signatures(TeloHost *host, TeloController *table) {
    host->request = table->request = (int32_t(*)(void *, const TeloMessage *, uint32_t, TeloBuf *))0;
    host->notify = host->respond = table->notify = table->respond = (int32_t(*)(void *, const TeloMessage *, TeloBuf *))0;
    host->free = table->free = (void (*)(TeloBuf))0;
    host->refuse = (void (*)(void *, const uint8_t *, size_t))0;
    host->release = (void (*)(void *))0;
    table->open = (void *(*)(const TeloHost *, TeloBuf *))0;
    table->close = (int32_t(*)(void *, uint32_t, TeloBuf *))0;
}
