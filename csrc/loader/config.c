#define _GNU_SOURCE
#include "config.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_blank(uint8_t byte) { return byte == ' ' || byte == '\t' || byte == '\r'; }

static Span trimmed(const uint8_t *start, const uint8_t *end) {
    while (start < end && is_blank(*start)) start++;
    while (start < end && is_blank(end[-1])) end--;
    return (Span){start, (size_t)(end - start)};
}

int next_setting(Span *rest, Span *key, Span *value) {
    while (rest->len) {
        const uint8_t *end = rest->ptr + rest->len, *stop = memchr(rest->ptr, '\n', rest->len);
        Span line = trimmed(rest->ptr, stop ? stop : end);
        *rest = stop ? (Span){stop + 1, (size_t)(end - stop - 1)} : (Span){end, 0};
        if (!line.len || *line.ptr == '#') continue;
        const uint8_t *equals = memchr(line.ptr, '=', line.len);
        *key = equals ? trimmed(line.ptr, equals) : line;
        if (!equals) return -1;
        *value = trimmed(equals + 1, line.ptr + line.len);
        return 1;
    }
    return 0;
}

char *config_parse(Span text, Config *config) {
    static const char *const names[] = {"format", "python", "interpreter", "runtime", "editable"};
    char **fields[] = {&config->format, &config->python, &config->interpreter, &config->runtime, &config->editable};
    *config = (Config){0};
    if (text.len && memchr(text.ptr, 0, text.len)) return text_of("it is not UTF-8 text");
    if (text.len >= 3 && memcmp(text.ptr, "\xEF\xBB\xBF", 3) == 0) text.ptr += 3, text.len -= 3;
    Span key, value;
    int step;
    while ((step = next_setting(&text, &key, &value)) == 1)
        for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
            if (!span_is(key, names[i])) continue;
            if (*fields[i]) return text_of("it sets `%s` twice", names[i]);
            *fields[i] = strndup((const char *)value.ptr, value.len);
        }
    if (step < 0) return text_of("the line `%.*s` has no `=`", (int)(key.len < 80 ? key.len : 80), key.ptr);
    if (config->format && strcmp(config->format, CONFIG_FORMAT) != 0)
        return text_of("it is in format %.20s, and this loader reads format " CONFIG_FORMAT, config->format);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (!*fields[i] || !**fields[i]) return text_of("it does not set `%s`", names[i]);
    return NULL;
}

char *read_small_file(const char *path, size_t *len) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char *text = file < 0 ? NULL : malloc(MAX_CONFIG + 1);
    ssize_t got = 1;
    for (*len = 0; text && got > 0 && *len <= MAX_CONFIG; *len += got > 0 ? (size_t)got : 0)
        got = read(file, text + *len, MAX_CONFIG + 1 - *len);
    int reason = *len > MAX_CONFIG ? EFBIG : errno;
    if (file >= 0) close(file);
    if (text && got == 0) return text[*len] = 0, text;
    free(text);
    errno = reason;
    return NULL;
}

char *config_read(const char *bundle, Config *config) {
    size_t len;
    *config = (Config){0};
    char *path = text_of("%s/" CONFIG_NAME, bundle), *text = path ? read_small_file(path, &len) : NULL;
    char *why = text             ? config_parse((Span){(uint8_t *)text, len}, config)
                : errno == EFBIG ? text_of("it is over the limit of 64 KiB")
                                 : text_of("%s", strerror(errno));
    char *explanation = why ? text_of("cannot use %s: %s. Ship the bundle's whole folder, or make it again with"
                                  " `telo-py bundle`", path, why)
                        : NULL;
    free(path), free(text), free(why);
    return explanation;
}

void config_free(Config *config) {
    free(config->format), free(config->python), free(config->interpreter), free(config->runtime);
    free(config->editable);
}
