/* The loader's own search, as a program, for `telo-py doctor`. */
#include <stdio.h>
#include <stdlib.h>

#include "find.h"

int main(int argc, char **argv) {
    Config config;
    Found found = {0};
    if (argc != 2) return fputs("usage: find-python BUNDLE\n", stderr), 2;
    char *failure = config_read(argv[1], &config);
    if (!failure) failure = find_python(argv[1], &config, &found);
    if (failure) printf("%s\n", failure);
    else
        printf("Interpreter: %s\nLibrary:     %s\n%s%s%s", found.interpreter, found.library,
               found.tried ? "Passed over:" : "", found.tried ? found.tried : "", found.tried ? "\n" : "");
    int status = failure != NULL;
    free(failure);
    found_free(&found);
    config_free(&config);
    return status;
}
