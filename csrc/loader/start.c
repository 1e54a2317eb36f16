/* Starting CPython without linking it. PyConfig differs by version, so a loader is built for one. */
#include <Python.h>

#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>

#include "find.h"
#include "process.h"
#include "start.h"

#ifdef Py_GIL_DISABLED
#define THREADING "t"
#else
#define THREADING ""
#endif
#define MINOR "3." Py_STRINGIFY(PY_MINOR_VERSION)
#define VERSION MINOR THREADING
#define FRAMED "One process holds one interpreter; serve this bundle on the framed carrier, with `telo-py host`."

#define FUNCTIONS(X)                                                                                               \
    X(Py_IsInitialized) X(PyPreConfig_InitIsolatedConfig) X(Py_PreInitialize) X(PyConfig_InitIsolatedConfig)       \
    X(PyConfig_SetBytesString) X(Py_InitializeFromConfig) X(PyConfig_Clear) X(PyStatus_Exception)                  \
    X(PyEval_SaveThread) X(PyGILState_Ensure) X(PyGILState_Release) X(PyRun_StringFlags) X(Py_BuildValue)          \
    X(PyDict_GetItemString) X(PyBytes_AsString) X(PyLong_AsVoidPtr) X(PyErr_Clear) X(Py_DecRef)

static struct {
#define DECLARE(name) __typeof__(name) *name;
    FUNCTIONS(DECLARE)
} py;

/* The path is taken back so that a refused bundle leaves none; `attach_1` adds what it accepts.
 * The runtime that answers is the first that was imported. An older one than the bundle's would lack what the
 * bundle relies on, and cannot know that, so it is refused here. In an interpreter that has only just started,
 * nearly all that is imported lasts, so the collector is spared looking at it. */
static const char BOOTSTRAP[] =
    "import gc, os, sys\n"
    "try:\n"
    "    if fresh: gc.disable()\n"
    "    import _signal, threading\n"
    "    bundle = os.fsdecode(bundle)\n"
    "    sys.path.append(runtime := os.path.join(bundle, os.fsdecode(runtime)))\n"
    "    try:\n"
    "        from telo_abi.protocol import version\n"
    "    finally:\n"
    "        del sys.path[-1 - sys.path[::-1].index(runtime)]\n"
    "    own = dict(vars(version))\n"
    "    if version.__file__ != (path := runtime + '/telo_abi/protocol/version.py'):\n"
    "        with open(path, 'rb') as file: exec(file.read(), own)\n"
    "    release = lambda text: [int(part) for part in text.split('.')[:3] if part.isdigit()]\n"
    "    if release(version.VERSION) < release(own['VERSION']):\n"
    "        failure = (\n"
    "            f'the bundle {bundle} needs telo-abi {own[\"VERSION\"]}, and this process already runs'\n"
    "            f' {version.VERSION}, from {version.__file__.rsplit(\"/\", 3)[0]}. Make that bundle again with'\n"
    "            ' `telo-py bundle`, or open this one first, or serve it with `telo-py host`.'\n"
    "        ).encode(errors='replace')\n"
    "    else:\n"
    "        from telo_abi.carriers import attach\n"
    "        address = attach.attach_1(bundle, bool(guest))\n"
    "except BaseException as error:\n"
    "    failure = getattr(error, 'account', None) or (\n"
    "        f'the runtime of the bundle {bundle} does not load in {sys.executable}:'\n"
    "        f' {type(error).__name__}: {error}. Make it again with `telo-py bundle`.')\n"
    "    failure = failure.encode(errors='replace')\n"
    "if fresh: gc.freeze(); gc.enable()\n";

static _Atomic(const TeloRuntime *) runtime;

const TeloRuntime *attached(void) { return runtime; }

static char *bind_functions(void *library, const char *name) {
    const char *(*get_version)(void);
    *(void **)&get_version = dlsym(library, "Py_GetVersion");
    const char *version = get_version ? get_version() : "unknown";
    bool free_threaded = strstr(version, "free-threading") != NULL;
    if (strncmp(version, MINOR ".", sizeof MINOR) != 0 || free_threaded != (sizeof THREADING > 1))
        return text_of("the bundle %s needs CPython " VERSION ", and %s is CPython %.*s%s. " FRAMED, bundle_folder(),
                       name, (int)strcspn(version, " "), version, free_threaded ? " (free-threaded)" : "");
#define BIND(function) \
    if (!(*(void **)&py.function = dlsym(library, #function))) return text_of("%s has no " #function, name);
    FUNCTIONS(BIND)
    return NULL;
}

/* The Python that is in this process already, even if its host opened it RTLD_LOCAL. */
static bool find_resident(void **library) {
    *library = RTLD_DEFAULT;
    return dlsym(RTLD_DEFAULT, "Py_GetVersion") ||
           (*library = dlopen("libpython" VERSION ".so.1.0", RTLD_NOW | RTLD_GLOBAL | RTLD_NOLOAD));
}

/* Isolated: the host's locale, environment, signals and C streams stay as they are. */
static char *initialize(const char *interpreter, bool editable) {
    PyPreConfig early;
    PyConfig config;
    py.PyPreConfig_InitIsolatedConfig(&early);
    early.utf8_mode = 1;
    PyStatus status = py.Py_PreInitialize(&early);
    if (!py.PyStatus_Exception(status)) {
        py.PyConfig_InitIsolatedConfig(&config);
        config.buffered_stdio = 0; /* Python is never finalised, so nothing would flush it. */
        config.site_import = editable;
        status = py.PyConfig_SetBytesString(&config, &config.executable, interpreter);
        if (!py.PyStatus_Exception(status)) status = py.Py_InitializeFromConfig(&config);
        py.PyConfig_Clear(&config);
    }
    if (py.PyStatus_Exception(status))
        return text_of("%s would not start: %s. Repair that installation or set TELO_PYTHON to another, and restart"
                       " the kernel.", interpreter, status.err_msg ? status.err_msg : "it asked to exit");
    py.PyEval_SaveThread();
    return NULL;
}

static char *ensure_python(Process *process, const Config *config, bool *is_main) {
    void *library;
    Found found = {0};
    bool resident = find_resident(&library);
    char *failure = resident ? bind_functions(library, "the one in this process") : NULL;
    if (failure || (resident && py.Py_IsInitialized())) return failure;
    if (!(failure = find_python(bundle_folder(), config, &found)) && !resident) {
        if (!(library = dlopen(found.library, RTLD_NOW | RTLD_GLOBAL)))
            failure = text_of("cannot load the library of %s: %s. Set TELO_PYTHON to another interpreter.",
                              found.interpreter, dlerror());
        else if ((failure = bind_functions(library, found.library))) dlclose(library);
    }
    if (!failure && !py.Py_IsInitialized()) {
        *is_main = true;
        failure = initialize(found.interpreter, strcmp(config->editable, "true") == 0);
        process->started = !failure;
        process->failure = failure ? strdup(failure) : NULL;
    }
    found_free(&found);
    return failure;
}

static char *run_bootstrap(const Config *config, bool guest, bool fresh) {
    PyGILState_STATE state = py.PyGILState_Ensure();
    PyObject *names = py.Py_BuildValue("{sysysisi}", "bundle", bundle_folder(), "runtime", config->runtime, "guest", guest,
                                       "fresh", fresh);
    PyObject *result = names ? py.PyRun_StringFlags(BOOTSTRAP, Py_file_input, names, names, NULL) : NULL;
    PyObject *address = result ? py.PyDict_GetItemString(names, "address") : NULL;
    PyObject *explanation = result ? py.PyDict_GetItemString(names, "failure") : NULL;
    if (address) runtime = py.PyLong_AsVoidPtr(address);
    char *failure = runtime   ? NULL
                    : explanation ? text_of("%s", py.PyBytes_AsString(explanation))
                              : text_of("Python's standard library is broken. Set TELO_PYTHON to another interpreter.");
    py.PyErr_Clear();
    py.Py_DecRef(result);
    py.Py_DecRef(names);
    py.PyGILState_Release(state);
    return failure;
}

static void die_by_default(int number) {
    signal(number, SIG_DFL);
    raise(number);
}

/* Importing `signal` takes SIGINT if it has its default action, so for that moment it has one that acts alike. */
static char *start_behind_a_stand_in(Process *process, const Config *config, bool *is_main) {
    struct sigaction found, now, stand_in = {.sa_handler = die_by_default, .sa_flags = SA_NODEFER};
    bool is_default = sigaction(SIGINT, NULL, &found) == 0 && found.sa_handler == SIG_DFL;
    if (is_default) sigaction(SIGINT, &stand_in, NULL);
    char *failure = ensure_python(process, config, is_main);
    if (!failure) failure = run_bootstrap(config, !process->started, *is_main);
    if (is_default && sigaction(SIGINT, NULL, &now) == 0 && now.sa_handler == die_by_default)
        sigaction(SIGINT, &found, NULL);
    return failure;
}

typedef struct {
    Process *process;
    pthread_mutex_t lock; /* guards the three below */
    pthread_cond_t changed;
    bool done, is_main;
    char *failure;
} Start;

static char *start_once(Process *process, bool *is_main) {
    if (runtime) return NULL;
    if (process->failure) return strdup(process->failure);
    Config config;
    char *failure = config_read(bundle_folder(), &config);
    if (!failure && strcmp(config.python, VERSION) != 0)
        failure = text_of("the loader in %s was built for CPython " VERSION ", and its " CONFIG_NAME " says %s. Make"
                          " it again with `telo-py bundle`.", bundle_folder(), config.python);
    if (!failure) failure = start_behind_a_stand_in(process, &config, is_main);
    config_free(&config);
    return failure;
}

/* On a thread of our own: the opener's may have little stack, and must not become Python's main thread. */
static void *start_thread(void *argument) {
    Start *start = argument;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    bool is_main = false;
    pthread_mutex_lock(&start->process->lock);
    char *failure = start_once(start->process, &is_main);
    pthread_mutex_unlock(&start->process->lock);
    pthread_mutex_lock(&start->lock);
    start->failure = failure, start->is_main = is_main, start->done = true;
    pthread_cond_signal(&start->changed);
    pthread_mutex_unlock(&start->lock);
    /* Python's main thread must last, or a later thread would inherit its id. */
    sigfillset(&signals);
    while (is_main) sigsuspend(&signals);
    return NULL;
}

/* A host that is itself Python may call us holding the GIL, which the starting thread needs. */
static PyThreadState *release_gil_if_held(void) {
    PyThreadState *(*current)(void), *(*ours)(void), *(*save)(void);
    *(void **)&current = dlsym(RTLD_DEFAULT, "PyThreadState_GetUnchecked");
    if (!current) *(void **)&current = dlsym(RTLD_DEFAULT, "_PyThreadState_UncheckedGet");
    *(void **)&ours = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    *(void **)&save = dlsym(RTLD_DEFAULT, "PyEval_SaveThread");
    PyThreadState *state = current && ours && save ? current() : NULL;
    return state && state == ours() ? save() : NULL;
}

const TeloRuntime *attach(char **failure) {
    Start start = {shared_process(), PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false, false, NULL};
    pid_t first = 0;
    if (!atomic_compare_exchange_strong(&start.process->pid, &first, getpid()) && first != getpid())
        return *failure = strdup(FORKED), NULL;
    if (runtime) return runtime;
    if (!bundle_folder()) return *failure = strdup("the loader cannot find the folder that it is in"), NULL;
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, OUR_STACK);
    PyThreadState *held = release_gil_if_held();
    int error = pthread_create(&thread, &attributes, start_thread, &start);
    pthread_attr_destroy(&attributes);
    pthread_mutex_lock(&start.lock);
    while (!error && !start.done) pthread_cond_wait(&start.changed, &start.lock);
    pthread_mutex_unlock(&start.lock);
    if (error) start.failure = text_of("cannot start a thread for Python: %s", strerror(error));
    else if (start.is_main) pthread_detach(thread);
    else pthread_join(thread, NULL);
    if (held) {
        void (*restore)(PyThreadState *);
        *(void **)&restore = dlsym(RTLD_DEFAULT, "PyEval_RestoreThread");
        restore(held);
    }
    *failure = start.failure;
    return start.failure ? NULL : runtime;
}
