/* Cython translates the kernels once, and setup.py names the entry point of each module.
 *
 * Tools that import every module of a package do not ask the engine which kernels can run. So an
 * entry point is compiled without AVX, and checks before it calls Cython's own.
 */
#ifdef OCOFAST_ISA
#include "processor.h"

#define PyInit_kernels start_kernels
PyMODINIT_FUNC start_kernels(void);

WITHOUT_AVX PyMODINIT_FUNC OCOFAST_ENTRY(void) {
    if (widest_isa() >= OCOFAST_ISA) return start_kernels();
    PyErr_SetString(PyExc_ImportError, "this processor cannot run these kernels");
    return NULL;
}
#else
#define PyInit_kernels OCOFAST_ENTRY
#endif
