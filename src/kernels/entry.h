/* Tools that import every module of a package do not ask the engine which kernels can run. So a
 * module's entry point is compiled without AVX, and checks before it calls Cython's own.
 */
#ifdef OCOFAST_ISA
#include "processor.h"

#define GUARDED_ENTRY(name)                                                       \
    PyMODINIT_FUNC start_kernels(void);                                           \
    WITHOUT_AVX PyMODINIT_FUNC PyInit_##name(void) {                              \
        if (widest_isa() >= OCOFAST_ISA) return start_kernels();                  \
        PyErr_SetString(PyExc_ImportError, "this processor cannot run " #name);   \
        return NULL;                                                              \
    }

#ifdef __AVX512F__
GUARDED_ENTRY(avx512)
#define PyInit_avx512 start_kernels
#else
GUARDED_ENTRY(avx2)
#define PyInit_avx2 start_kernels
#endif
#endif
