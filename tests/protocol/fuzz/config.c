/* The loader's reader of bundle.conf. */
#include <stdlib.h>
#include <string.h>

#include "../../../csrc/loader/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len) {
    Config config;
    char *why = config_parse((Span){data, len}, &config);
    if (why) free(json_failure("ERR", span_of(why)));
    else if (strcmp(config.format, CONFIG_FORMAT) || !*config.python || !*config.runtime) abort();
    free(why);
    config_free(&config);
    return 0;
}
