/* ocofast for C and C++. Add ocofast.get_include() to the include path, and link nothing.
 *
 * Call ocofast_import() once in each source file, with the GIL. Of the rest, only open_handle and
 * check need the GIL. docs/capi.md has the rules, and capi.pxd is the same for Cython.
 *
 * Arrays are contiguous, and `n` counts their entries. An `int` result is a status. A call that
 * fails leaves the learner, and a projection's `out`, as they were.
 */
#ifndef OCOFAST_H
#define OCOFAST_H

#include <Python.h>

#define OCOFAST_API_VERSION 2 /* grows when a function is added; none is ever changed */

enum {
    OCOFAST_OK = 0,
    OCOFAST_BAD_ARGUMENT = 1,   /* a null pointer, a wrong size, or an invalid radius or bounds */
    OCOFAST_BAD_DATA = 2,       /* not finite, out of range, or it made the learner overflow */
    OCOFAST_WRONG_FEEDBACK = 3, /* a gradient for a bandit, or a bandit's call for another learner */
    OCOFAST_NO_MEMORY = 4,
    OCOFAST_PYTHON_ERROR = 5 /* ocofast_check raises it again */
};

typedef struct ocofast_handle ocofast_handle;

/* The nearest point to x. `out` may be x. */
static int (*ocofast_project_simplex)(const double *x, double *out, Py_ssize_t n);
static int (*ocofast_project_scaled_simplex)(const double *x, double *out, Py_ssize_t n,
                                             double radius);
static int (*ocofast_project_capped_simplex)(const double *x, double *out, Py_ssize_t n,
                                             const double *cap, double radius);
static int (*ocofast_project_ball)(const double *x, double *out, Py_ssize_t n, double radius);
static int (*ocofast_project_l1_ball)(const double *x, double *out, Py_ssize_t n, double radius);
static int (*ocofast_project_box)(const double *x, double *out, Py_ssize_t n, const double *lower,
                                  const double *upper);

/* A handle keeps its learner alive until it is closed. `learner` may be a Python capi.Handle.
 * On failure, open_handle sets an exception and returns NULL. */
static ocofast_handle *(*ocofast_open_handle)(PyObject *learner);
static void (*ocofast_close_handle)(ocofast_handle *handle);
static Py_ssize_t (*ocofast_dimension)(const ocofast_handle *handle);
static Py_ssize_t (*ocofast_members)(const ocofast_handle *handle); /* 1, unless it is a batch */

/* Weights are members x dimension. A gradient is that too, or one row for all members. */
static int (*ocofast_get_weights)(ocofast_handle *handle, double *out, Py_ssize_t n);
static int (*ocofast_update)(ocofast_handle *handle, const double *gradient, Py_ssize_t n);
/* update, which also writes each member's loss: gradient . weights, before it learned. */
static int (*ocofast_play)(ocofast_handle *handle, const double *gradient, Py_ssize_t n,
                           double *losses);

/* For bandits. Each member has one action, an arm's index or a point, and one loss. */
static int (*ocofast_select_action)(ocofast_handle *handle, double *out, Py_ssize_t n);
static int (*ocofast_update_bandit)(ocofast_handle *handle, const double *action, Py_ssize_t n,
                                    const double *losses);

/* Returns 0 for OCOFAST_OK. Otherwise sets the exception and returns -1. `handle` may be NULL. */
static int (*ocofast_check)(int status, ocofast_handle *handle);

/* A rule of your own. It is called after each round, from any thread and without the GIL, and
 * replaces the point `w` by the next. It returns 0, or a status of its own to refuse the round.
 * A bandit has no `g`; only a bandit has an `arm` and its `probability`. `rng` is a `bitgen_t *`. */
typedef Py_ssize_t ocofast_rule(Py_ssize_t n, double *w, double *g, double *state,
                                const double *parameters, Py_ssize_t t, double loss, Py_ssize_t arm,
                                double probability, void *rng);

/* A loss of your own: it writes the value at the prediction `p`, or NaN, and returns the slope. */
typedef double ocofast_loss(double p, double y, double *value);

/* What Python's capi.rule and capi.loss take. */
static inline PyObject *ocofast_rule_capsule(ocofast_rule *rule) {
    return PyCapsule_New((void *)rule, "ocofast.rule", NULL);
}
static inline PyObject *ocofast_loss_capsule(ocofast_loss *loss) {
    return PyCapsule_New((void *)loss, "ocofast.loss", NULL);
}

static inline int ocofast_load_(PyObject *table, const char *name, void *function) {
    PyObject *capsule = PyMapping_GetItemString(table, name);
    void *address = capsule ? PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)) : NULL;
    Py_XDECREF(capsule);
    if (!address) {
        PyErr_Format(PyExc_ImportError, "the installed ocofast lacks %s, of version %d of its C API",
                     name, OCOFAST_API_VERSION);
        return -1;
    }
    *(void **)function = address;
    return 0;
}

/* Returns 0, or sets an exception and returns -1. */
static inline int ocofast_import(void) {
    PyObject *module = PyImport_ImportModule("ocofast.capi");
    PyObject *table = module ? PyObject_GetAttrString(module, "__pyx_capi__") : NULL;
#define LOAD_(name) ocofast_load_(table, #name, &ocofast_##name)
    int failed = !table || LOAD_(project_simplex) || LOAD_(project_scaled_simplex) ||
                 LOAD_(project_ball) || LOAD_(project_l1_ball) || LOAD_(project_box) ||
                 LOAD_(open_handle) || LOAD_(close_handle) || LOAD_(dimension) || LOAD_(members) ||
                 LOAD_(get_weights) || LOAD_(update) || LOAD_(play) || LOAD_(select_action) ||
                 LOAD_(update_bandit) || LOAD_(check) || LOAD_(project_capped_simplex);
#undef LOAD_
    Py_XDECREF(table);
    Py_XDECREF(module);
    return -failed;
}

#endif
