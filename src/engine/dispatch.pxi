# Choose the instruction set, once, at import.

cdef extern from "processor.h":
    int widest_isa()

AVAILABLE_ISAS = tuple([
    isa for isa in ("baseline", "avx2", "avx512")[:1 + widest_isa()]
    if importlib.util.find_spec(f"ocofast._compiled.{isa}")
])
ISA = os.environ.get("OCOFAST_ISA") or AVAILABLE_ISAS[len(AVAILABLE_ISAS) - 1]
if ISA not in AVAILABLE_ISAS:
    raise ValueError(
        f"OCOFAST_ISA is {ISA!r}, but this processor and build have {', '.join(AVAILABLE_ISAS)}"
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
