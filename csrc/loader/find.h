/* Finding a CPython and its own shared library, without running anything. */
#ifndef TELO_FIND_H
#define TELO_FIND_H

#include "config.h"

typedef struct {
    char *interpreter, *library; /* NULL unless both were found */
    char *tried;                 /* a line for each interpreter that was passed over */
} Found;

/* NULL, or the explanation of a failure with its remedy, from malloc. */
char *find_python(const char *bundle, const Config *config, Found *found);
void found_free(Found *found);

#endif
