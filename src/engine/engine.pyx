"""The bridge between Python objects and the kernels: state, locks, threads and schedules.

It is compiled once, for the baseline processor, and holds no vector code.
"""

cimport cython
cimport numpy as cnp
from cpython.dict cimport PyDict_Contains
from cpython.exc cimport PyErr_Occurred, PyErr_SetObject
from cpython.object cimport PyObject_GenericSetAttr
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.limits cimport INT_MAX
from libc.math cimport INFINITY, NAN, isfinite, sqrt
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memchr, memcpy, memset

from jobs cimport *
from ocofast cimport capi

import importlib.util
import os
import time

import numpy as np

cnp.import_array()

include "dispatch.pxi"
include "threads.pxi"
include "guard.pxi"
include "survey.pxi"
include "schedule.pxi"
include "spans.pxi"
include "arrays.pxi"
include "tables.pxi"
include "draws.pxi"
include "projector.pxi"
include "sparse.pxi"
include "standardizer.pxi"
include "ledger.pxi"
include "charges.pxi"
include "records.pxi"
include "journal.pxi"
include "core.pxi"
include "brief.pxi"
include "rows.pxi"
include "examples.pxi"
include "actions.pxi"
include "capi.pxi"
include "regression.pxi"
include "games.pxi"
