/* Project a point, play a learner, and define a rule and a loss, all without the GIL. */
#include <ocofast.h>
#include <math.h>
#include <string.h>

static int get_doubles(PyObject *array, int axes, int flags, Py_buffer *view) {
    if (PyObject_GetBuffer(array, view, flags | PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)) return -1;
    if (view->ndim == axes && strcmp(view->format, "d") == 0) return 0;
    PyBuffer_Release(view);
    PyErr_Format(PyExc_TypeError, "expected a float64 array with %d axes", axes);
    return -1;
}

static PyObject *project(PyObject *module, PyObject *array) {
    Py_buffer x;
    if (get_doubles(array, 1, PyBUF_WRITABLE, &x)) return NULL;
    int status = ocofast_project_simplex(x.buf, x.buf, x.shape[0]);
    PyBuffer_Release(&x);
    return ocofast_check(status, NULL) ? NULL : Py_NewRef(Py_None);
}

static PyObject *play_rows(ocofast_handle *handle, const Py_buffer *losses) {
    if (ocofast_members(handle) != 1)
        return PyErr_Format(PyExc_ValueError, "give one learner, not a batch");
    const double *rows = losses->buf;
    Py_ssize_t rounds = losses->shape[0], n = losses->shape[1];
    double paid = 0, total = 0;
    int status = OCOFAST_OK;
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t t = 0; t < rounds && status == OCOFAST_OK; t++) {
        status = ocofast_play(handle, rows + t * n, n, &paid);
        total += paid;
    }
    Py_END_ALLOW_THREADS
    return ocofast_check(status, handle) ? NULL : PyFloat_FromDouble(total);
}

static PyObject *total_loss(PyObject *module, PyObject *arguments) {
    PyObject *learner, *array;
    Py_buffer losses;
    if (!PyArg_ParseTuple(arguments, "OO", &learner, &array)) return NULL;
    if (get_doubles(array, 2, 0, &losses)) return NULL;
    ocofast_handle *handle = ocofast_open_handle(learner);
    PyObject *total = handle ? play_rows(handle, &losses) : NULL;
    ocofast_close_handle(handle);
    PyBuffer_Release(&losses);
    return total;
}

static Py_ssize_t momentum(Py_ssize_t n, double *w, double *g, double *state,
                           const double *parameters, Py_ssize_t t, double loss, Py_ssize_t arm,
                           double probability, void *rng) {
    double eta = parameters[0], beta = parameters[1];
    if (beta >= 1) return 1;
    for (Py_ssize_t i = 0; i < n; i++) {
        state[i] = beta * state[i] + g[i];
        w[i] -= eta * state[i];
    }
    return 0;
}

static double huber(double p, double y, double *value) {
    double slope = fmax(-1, fmin(p - y, 1));
    *value = slope * (p - y - slope / 2);
    return slope;
}

static int add_class(PyObject *module, const char *name, PyObject *made) {
    int failed = PyModule_AddObjectRef(module, name, made);
    Py_XDECREF(made);
    return failed;
}

static int add_classes(PyObject *module) {
    PyObject *capi = PyImport_ImportModule("ocofast.capi");
    int failed = !capi ||
        add_class(module, "Momentum", PyObject_CallMethod(
            capi, "rule", "Ns{ss}{sdsd}sO", ocofast_rule_capsule(momentum), "from_c.Momentum",
            "velocity", "dim", "eta", 0.1, "beta", 0.9, "gradient", Py_True)) ||
        add_class(module, "Huber", PyObject_CallMethod(
            capi, "loss", "Ns", ocofast_loss_capsule(huber), "from_c.Huber"));
    Py_XDECREF(capi);
    return failed;
}

static PyMethodDef methods[] = {
    {"project", project, METH_O, "Replace x with the nearest distribution."},
    {"total_loss", total_loss, METH_VARARGS, "Play each row, and return what the learner paid."},
    {NULL},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "from_c", NULL, -1, methods};

PyMODINIT_FUNC PyInit_from_c(void) {
    PyObject *module = ocofast_import() ? NULL : PyModule_Create(&definition);
    if (module && add_classes(module)) Py_CLEAR(module);
    return module;
}
