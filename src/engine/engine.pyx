"""The bridge between Python objects and the kernels: state, locks, threads and schedules.

It is compiled once, for the baseline processor, and holds no vector code.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_Occurred, PyErr_SetObject
from cpython.object cimport PyObject_GenericSetAttr
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.limits cimport INT_MAX
from libc.math cimport INFINITY, NAN, fabs, isfinite, sqrt
from libc.stdlib cimport calloc, free, malloc, qsort, realloc
from libc.string cimport memchr, memcmp, memcpy, memmove, memset

from abi.games cimport *
from abi.jobs cimport *
from abi.moments cimport *
from abi.nodes cimport *
from abi.table cimport *
from ocofast cimport capi

import importlib.util
import os
import time

import numpy as np

cnp.import_array()

# Each file uses only those above it.
include "dispatch.pxi"
include "arrays.pxi"
include "threads.pxi"
include "sums.pxi"
include "tasks.pxi"
include "spans.pxi"
include "speculation.pxi"
include "stages.pxi"
include "schedule.pxi"
include "tables.pxi"
include "paths.pxi"
include "streams.pxi"
include "losses.pxi"
include "sparse.pxi"
include "callbacks.pxi"
include "projector.pxi"
include "journal.pxi"
include "guard.pxi"
include "tree.pxi"
include "totals.pxi"
include "program.pxi"
include "actions.pxi"
include "rows.pxi"
include "standardizer.pxi"
include "examples.pxi"
include "games.pxi"
include "conformal.pxi"
include "capi.pxi"
