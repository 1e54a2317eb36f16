#ifndef TELO_START_H
#define TELO_START_H

#include "../common/runtime.h"

/* Starts Python or joins it, and attaches this bundle. NULL with the explanation in `*failure`, from malloc. */
const TeloRuntime *attach(char **failure);

/* NULL until `attach` has succeeded. */
const TeloRuntime *attached(void);

#endif
