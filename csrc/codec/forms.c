/* The named forms of a string in a message, as telo_abi.protocol.shapes.Text lists them. */
#include "codec.h"

static bool is_digit(uint8_t byte) { return byte >= '0' && byte <= '9'; }
static bool is_upper(uint8_t byte) { return byte >= 'A' && byte <= 'Z'; }
static bool is_letter(uint8_t byte) { return is_upper(byte & (uint8_t)~0x20); }
static bool is_word(uint8_t byte) { return is_letter(byte) || is_digit(byte) || byte == '_'; }
static bool is_word_start(uint8_t byte) { return is_letter(byte) || byte == '_'; }
static bool is_scheme(uint8_t byte) {
    return is_letter(byte) || is_digit(byte) || byte == '+' || byte == '.' || byte == '-';
}

/* Takes one byte of the first class, and then all of the second. */
static bool take(Span *text, bool (*first)(uint8_t), bool (*rest)(uint8_t)) {
    if (!text->len || !first(*text->ptr)) return false;
    do text->ptr++, text->len--;
    while (text->len && rest(*text->ptr));
    return true;
}

static bool skip(Span *text, uint8_t byte) { return text->len && *text->ptr == byte && (text->ptr++, text->len--); }

static bool handle(Span text) { return text.len > 0; }
static bool name(Span text) { return take(&text, is_word_start, is_word) && !text.len; }
static bool kind(Span text) { return take(&text, is_word_start, is_word) && skip(&text, '.') && name(text); }
static bool purl(Span text) { return text.len >= 4 && memcmp(text.ptr, "pkg:", 4) == 0; }
static bool uri(Span text) { return take(&text, is_letter, is_scheme) && skip(&text, ':'); }

static bool trace(Span text) {
    if (text.len != 32) return false;
    unsigned faults = 0;
    for (int half = 0; half < 32; half += 16) {
        Block block = load_block(text.ptr + half);
        faults |= top_bits((Block)(((Block)(block - '0') > 9) & ((Block)(block - 'a') > 5)));
    }
    return !faults;
}

static bool operation(Span text) {
    return take(&text, is_upper, is_letter) && skip(&text, '.') && take(&text, is_upper, is_letter) && !text.len;
}

static bool version(Span text) {
    return take(&text, is_digit, is_digit) && skip(&text, '.') && take(&text, is_digit, is_digit) &&
           skip(&text, '.') && take(&text, is_digit, is_digit);
}

bool is_pointer(Span text) {
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] == '~' && (i + 1 == text.len || (text.ptr[i + 1] | 1) != '1')) return false;
    return !text.len || *text.ptr == '/';
}

static bool slot(Span text) { return text.len && is_pointer(text); }

const Form *form_named(const char *wanted) {
    static const Form forms[] = {
        {"handle", "a string that is not empty", handle},
        {"name", "a name of letters, digits and _", name},
        {"kind", "a kind, such as Http.Server", kind},
        {"operation", "an operation, such as Hold.Acquire", operation},
        {"pointer", "a JSON Pointer, such as /a/b", is_pointer},
        {"slot", "a JSON Pointer to a slot, such as /a/b", slot},
        {"trace", "32 lower-case hex digits", trace},
        {"purl", "a PURL, which starts with pkg:", purl},
        {"uri", "a URI", uri},
        {"version", "a version, such as 1.2.3", version},
    };
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++)
        if (strcmp(forms[i].name, wanted) == 0) return &forms[i];
    return NULL;
}
