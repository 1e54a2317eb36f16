/* bundle.conf, which sits beside the loader. docs/reference/bundles.md describes the format. */
#ifndef TELO_CONFIG_H
#define TELO_CONFIG_H

#include "../common/json.h"

#define CONFIG_NAME "bundle.conf"
#define CONFIG_FORMAT "1"
#define MAX_CONFIG (64 * 1024)

/* Only what is needed to start Python. Each string is from malloc. */
typedef struct {
    char *format, *python, *interpreter, *runtime, *editable;
} Config;

/* Both return NULL, or why not, from malloc. Free the config in either case. */
char *config_parse(Span text, Config *config);
char *config_read(const char *bundle, Config *config);
void config_free(Config *config);

/* A whole file of at most MAX_CONFIG bytes, terminated, from malloc; or NULL with errno set. */
char *read_small_file(const char *path, size_t *len);
/* Steps to the next `key = value` line: 1, or 0 at the end, or -1 for a line with no `=`. */
int next_setting(Span *rest, Span *key, Span *value);

#endif
