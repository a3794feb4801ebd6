# Choose the instruction set, once, at import.

cdef extern from *:
    """
    #ifdef __x86_64__
    #define HAS(feature) __builtin_cpu_supports(#feature)
    #else
    #define HAS(feature) 0
    #endif
    #define HAS_AVX2 (HAS(avx2) && HAS(fma))
    #define HAS_AVX512 (HAS_AVX2 && HAS(avx512f) && HAS(avx512dq) && HAS(avx512vl))
    """
    const bint HAS_AVX2, HAS_AVX512

AVAILABLE_ISAS = ("baseline", "avx2", "avx512")[:1 + HAS_AVX2 + HAS_AVX512]
ISA = os.environ.get("OCOFAST_ISA") or AVAILABLE_ISAS[len(AVAILABLE_ISAS) - 1]
if ISA not in AVAILABLE_ISAS:
    raise ValueError(
        f"OCOFAST_ISA is {ISA!r}, but this processor supports only {', '.join(AVAILABLE_ISAS)}"
    )

cdef object kernel_module = importlib.import_module(f"ocofast._compiled.{ISA}")
cdef const Kernels* kernels = <Kernels*>PyCapsule_GetPointer(kernel_module.table, "ocofast.kernels")
cdef dict RULES = kernel_module.RULES
cdef dict FIELDS = kernel_module.FIELDS

cdef dict DOMAINS = {
    "reals": REALS, "box": BOX, "ball": BALL, "simplex": SIMPLEX, "l1_ball": L1_BALL,
    "custom": CUSTOM,
}
cdef dict LOSSES = {
    "linear": LINEAR, "squared": SQUARED, "absolute": ABSOLUTE, "pinball": PINBALL,
    "logistic": LOGISTIC, "hinge": HINGE, "log_wealth": LOG_WEALTH,
    "squared_distance": SQUARED_DISTANCE, "given": GIVEN,
}
cdef dict FEEDBACKS = {
    "full": FULL, "sampled": SAMPLED, "arm": ARM, "probe": PROBE,
    "forecast_gradients": FORECAST_GRADIENTS, "forecast_losses": FORECAST_LOSSES,
}
