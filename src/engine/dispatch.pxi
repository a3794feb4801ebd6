# Choose the instruction set, once, at import.

cdef extern from "processor.h":
    int widest_isa()

AVAILABLE_ISAS = tuple([
    isa for isa in ("baseline", "avx2", "avx512")[:1 + widest_isa()]
    if importlib.util.find_spec(f"ocofast._compiled.{isa}")
])
if not AVAILABLE_ISAS:
    raise ImportError("ocofast was built without kernels that this processor can run")
ISA = os.environ.get("OCOFAST_ISA") or AVAILABLE_ISAS[len(AVAILABLE_ISAS) - 1]
if ISA not in AVAILABLE_ISAS:
    raise ValueError(
        f"OCOFAST_ISA is {ISA!r}, but this processor and build have {', '.join(AVAILABLE_ISAS)}"
    )

cdef object kernel_module = importlib.import_module(f"ocofast._compiled.{ISA}")
cdef const Kernels* kernels = <Kernels*>PyCapsule_GetPointer(kernel_module.table, "ocofast.kernels")
LANES = kernels.lanes
cdef dict RULES = kernel_module.RULES
cdef dict DOMAINS = kernel_module.DOMAINS
cdef bint untuned = False

cdef dict LOSSES = {
    "linear": LINEAR, "squared": SQUARED, "absolute": ABSOLUTE, "pinball": PINBALL,
    "logistic": LOGISTIC, "hinge": HINGE, "log_wealth": LOG_WEALTH,
    "squared_distance": SQUARED_DISTANCE, "given": GIVEN, "function": FUNCTION,
}
LOSS_KINDS = sorted(LOSSES, key=LOSSES.get)
cdef dict FEEDBACKS = {"full": FULL, "arm": ARM, "probe": PROBE}


cdef size_t registered(dict table, str name, str kind) except 0:
    if name not in table:
        raise ValueError(f"no {kind} {name!r} is listed in src/kernels/registry.pyx")
    return table[name]


def use_tuned_loops(bint wanted):
    """Without them the shared loops play everything, so that a test can compare the two."""
    global untuned
    untuned = not wanted
