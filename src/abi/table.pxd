# The functions that the kernels offer the engine. Each instruction set has such a table.

from abi.games cimport Game
from abi.jobs cimport Job, Workspace
from abi.moments cimport Moments, Scaling
from abi.nodes cimport CompiledLoss, Domain, LossKind

cdef struct Kernels:
    int lanes
    CompiledLoss* compiled_losses  # which the engine fills in
    Py_ssize_t (*play)(
        const Job* job, Py_ssize_t first, Py_ssize_t count, Workspace* workspace
    ) noexcept nogil
    Py_ssize_t (*play_game)(
        const Game* game, Py_ssize_t first, Py_ssize_t count, Workspace* workspace
    ) noexcept nogil
    Py_ssize_t (*project)(
        const Domain* domain, const double* x, double* out, Py_ssize_t rows
    ) noexcept nogil
    Py_ssize_t (*minimize)(
        const Domain* domain, const double* sums, Py_ssize_t rows, double* losses, double* points
    ) noexcept nogil
    unsigned long long (*add_rows)(
        const double* x, Py_ssize_t rows, Py_ssize_t dim, bint exact, double* sums, double* residues
    ) noexcept nogil
    void (*add_gram)(
        const double* table, Py_ssize_t rows, Py_ssize_t width, double* gram
    ) noexcept nogil
    bint (*factorize)(double* matrix, Py_ssize_t dim) noexcept nogil
    void (*tangents)(
        LossKind kind, double quantile, const double* p, const double* y, Py_ssize_t count,
        double* losses, double* slopes,
    ) noexcept nogil
    Py_ssize_t (*draw)(const double* weights, Py_ssize_t dim, double uniform) noexcept nogil
    void (*transpose)(
        const double* columns, Py_ssize_t column_step, Py_ssize_t count, Py_ssize_t dim,
        double* rows, Py_ssize_t row_step,
    ) noexcept nogil
    unsigned long long (*digest)(const double* x, Py_ssize_t rows, Py_ssize_t dim) noexcept nogil
    void (*mix_rows)(
        const double* matrix, Py_ssize_t rows, Py_ssize_t stride, const double* weights,
        Py_ssize_t columns, double* out,
    ) noexcept nogil
    void (*rescale)(const double* x, double scale, double* out, Py_ssize_t count) noexcept nogil
    void (*observe)(
        Moments* moments, const int* columns, const double* values, Py_ssize_t count
    ) noexcept nogil
    double (*standardize)(
        Scaling scaling, const int* columns, double* values, Py_ssize_t count, double limit,
        double* largest,
    ) noexcept nogil
    void (*affines)(
        Scaling scaling, const int* columns, Py_ssize_t count, double* offsets, double* sizes
    ) noexcept nogil
