#define _GNU_SOURCE
#include "find.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if defined(__x86_64__)
#define MULTIARCH "x86_64-linux-gnu"
#else
#define MULTIARCH "aarch64-linux-gnu"
#endif

typedef struct {
    const char *version; /* such as 3.11 or 3.14t */
    Found *found;
} Search;

/* Takes over `line`. */
static bool pass_over(Search *search, char *line) {
    char *old = search->found->tried;
    if (line && !(old && strstr(old, line))) {
        search->found->tried = text_of("%s\n  %s", old ? old : "", line);
        free(old);
    }
    free(line);
    return false;
}

static void cut_last_part(char *path) {
    char *slash = strrchr(path, '/');
    if (slash) *slash = 0;
}

/* A virtual environment whose interpreter is a copy names its base's `bin` in pyvenv.cfg. */
static char *prefix_of(const char *real) {
    char *prefix = strdup(real);
    if (!prefix) return NULL;
    cut_last_part(prefix), cut_last_part(prefix);
    size_t len = 0;
    char *path = text_of("%s/pyvenv.cfg", prefix), *text = path ? read_small_file(path, &len) : NULL;
    Span rest = {(uint8_t *)text, text ? len : 0}, key, value;
    for (int step; (step = next_setting(&rest, &key, &value)) != 0;) {
        if (step < 0 || !span_is(key, "home")) continue;
        free(prefix);
        if ((prefix = strndup((const char *)value.ptr, value.len))) cut_last_part(prefix);
    }
    free(path), free(text);
    return prefix;
}

/* A prefix may hold several versions, so python3.12 must not be given libpython3.11. */
static bool named_for_another(const char *real, const char *version) {
    const char *name = strrchr(real, '/') + 1;
    if (strncmp(name, "python3.", 8) != 0) return false;
    size_t digits = strspn(version, "0123456789.");
    return strspn(name + 6, "0123456789.") != digits || strncmp(name + 6, version, digits) != 0;
}

static char *library_under(const char *prefix, const char *version, char **missing) {
    static const char *const places[][2] = {
#ifdef __APPLE__
        {"lib", "dylib"},
#else
        {"lib", "so.1.0"}, {"lib", "so"}, {"lib64", "so.1.0"}, {"lib/" MULTIARCH, "so.1.0"},
#endif
    };
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        char *path = text_of("%s/%s/libpython%s.%s", prefix, places[i][0], version, places[i][1]), *old = *missing;
        if (!path || access(path, R_OK) == 0) return path;
        *missing = text_of("%s%s%s", old ? old : "", old ? ", " : "", path);
        free(old), free(path);
    }
    return NULL;
}

/* An interpreter is only ever paired with a library under its own prefix. */
static bool consider(Search *search, const char *interpreter, bool named) {
    char *real = realpath(interpreter, NULL), *prefix = NULL, *missing = NULL;
    Found *found = search->found;
    if (!real) return named && pass_over(search, text_of("%s: there is no such file", interpreter));
    if (named_for_another(real, search->version))
        pass_over(search, text_of("%s: it is %s", interpreter, strrchr(real, '/') + 1));
    else if ((prefix = prefix_of(real)) && !(found->library = library_under(prefix, search->version, &missing)))
        pass_over(search, text_of("%s: it has no shared library at %s", interpreter, missing ? missing : prefix));
    /* A virtual environment is known by the link, not by where it leads. */
    if (found->library) found->interpreter = strdup(*interpreter == '/' ? interpreter : real);
    free(real), free(prefix), free(missing);
    return found->library != NULL;
}

static bool search_folders(Search *search, const char *folders) {
    bool done = false;
    for (size_t len; folders && *folders && !done; folders += len + (folders[len] == ':')) {
        len = strcspn(folders, ":");
        char *path = *folders == '/' ? text_of("%.*s/python%s", (int)len, folders, search->version) : NULL;
        done = path && consider(search, path, false);
        free(path);
    }
    return done;
}

static bool search_managed(Search *search, const char *variable, const char *below) {
    const char *root = getenv(variable);
    char *pattern = root && *root == '/' ? text_of("%s/%s/bin/python%s", root, below, search->version) : NULL;
    glob_t matches = {0};
    bool done = false;
    if (pattern && glob(pattern, 0, NULL, &matches) == 0)
        for (size_t i = matches.gl_pathc; i-- > 0 && !done;) done = consider(search, matches.gl_pathv[i], false);
    globfree(&matches);
    free(pattern);
    return done;
}

char *find_python(const char *bundle, const Config *config, Found *found) {
    Search search = {config->python, found};
    const char *override = getenv("TELO_PYTHON"), *where;
    *found = (Found){0};
    if (override && *override) {
        where = "at TELO_PYTHON";
        consider(&search, override, true);
    } else if (strcmp(config->editable, "true") == 0) {
        where = "in the environment that this editable bundle uses";
        consider(&search, config->interpreter, true);
    } else if (*config->interpreter != '/') {
        where = "in the bundle, which was made to carry one";
        char *carried = text_of("%s/%s", bundle, config->interpreter);
        if (carried) consider(&search, carried, true);
        free(carried);
    } else {
        where = "where the bundle was made, on PATH, in the system's folders, or under pyenv or uv";
        (void)(consider(&search, config->interpreter, true) || search_folders(&search, getenv("PATH")) ||
               search_folders(&search, "/usr/local/bin:/usr/bin:/opt/homebrew/bin") ||
               search_managed(&search, "PYENV_ROOT", "versions/*") ||
               search_managed(&search, "HOME", ".pyenv/versions/*") ||
               search_managed(&search, "HOME", ".local/share/uv/python/cpython-*"));
    }
    if (found->interpreter) return NULL;
    return text_of("found no CPython %s with a shared library %s. Tried:%s\n"
                   "Install one (Debian's libpython%s, conda-forge's or uv's Python, or a build with"
                   " --enable-shared), and set TELO_PYTHON to its interpreter's path.",
                   config->python, where, found->tried ? found->tried : "", config->python);
}

void found_free(Found *found) { free(found->interpreter), free(found->library), free(found->tried); }
