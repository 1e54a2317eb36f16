"""What Python sees of `_telo_abi`. The compiler checks each declaration against the headers."""

from glob import glob

from cffi import FFI

ffi = FFI()
ffi.cdef("""
    #define TELO_ABI_VERSION ...
    #define TELO_OK ...
    #define TELO_ERR ...
    #define TELO_PENDING ...
    #define TELO_MAY_BLOCK ...

    typedef struct { uint8_t *ptr; size_t len; size_t cap; } TeloBuf;
    typedef struct { uint64_t id; TeloBuf type, session, payload, chunk; } TeloMessage;
    typedef struct {
        uint32_t abi_version, size;
        void *ctx;
        int32_t (*request)(void *, const TeloMessage *, uint32_t, TeloBuf *);
        int32_t (*notify)(void *, const TeloMessage *, TeloBuf *);
        int32_t (*respond)(void *, const TeloMessage *, TeloBuf *);
        void (*refuse)(void *, const uint8_t *, size_t);
        void (*free)(TeloBuf);
        void (*release)(void *);
    } TeloHost;
    typedef struct {
        uint32_t abi_version, size;
        void *(*open)(const TeloHost *, TeloBuf *);
        int32_t (*request)(void *, const TeloMessage *, uint32_t, TeloBuf *);
        int32_t (*notify)(void *, const TeloMessage *, TeloBuf *);
        int32_t (*respond)(void *, const TeloMessage *, TeloBuf *);
        int32_t (*close)(void *, uint32_t, TeloBuf *);
        void (*free)(TeloBuf);
    } TeloController;
    typedef struct { void *ctx; bool (*is_cancelled)(void *); ...; } Telo3Host;
    typedef struct Carrier Carrier;

    uintptr_t telo_runtime(void);
    void telo_export(uintptr_t dict);
    void telo_refuse(Carrier *, const char *text, size_t len);
    void telo_record_cause(Carrier *, const char *payload);
    const char *telo_cause(Carrier *);
    bool telo_fill(TeloBuf *out, const char *bytes, size_t len);

    extern "Python+C" {
        void telo_in_python(void);
        int telo_open_dispatcher(Carrier *, const char *bundle, TeloBuf *out);
        int telo_close_dispatcher(Carrier *, double seconds, TeloBuf *out);
        int telo_serve3(const char *bundle, const char *slot, uintptr_t *handle,
                        const uint8_t *input, size_t len, const Telo3Host *, TeloBuf *out);
    }
""")
ffi.set_source(
    "_telo_abi",
    '#include "carrier.h"',
    sources=[*sorted(glob("csrc/carrier/*.c")), "csrc/common/json.c"],
    depends=sorted(glob("csrc/carrier/*.h") + glob("csrc/common/*.h")),
    include_dirs=["csrc/carrier"],
    py_limited_api=False,
    # CFFI defines this as 1 on the command line and, without a GIL, as nothing in its source.
    extra_compile_args=["-fvisibility=hidden", "-U_CFFI_NO_LIMITED_API", "-D_CFFI_NO_LIMITED_API="],
)
