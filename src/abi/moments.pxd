# The running moments by which the estimators standardize their rows.

cdef enum:
    FAR = 6  # standard deviations, beyond which a value may be wild

cdef struct Moments:
    # Of a feature's non-zero values. They are in units of the largest, so no square overflows.
    double count, largest, mean, scatter
    double listed  # 1 if the feature is among the frequent ones
    double present  # 1 while the row that holds it is being written
    double clipped  # how many values have been clipped
    double flat  # 1 if all were alike until the first was
    # These are in the units of the data.
    double farthest  # the greatest distance from the mean at which a far value has entered
    double outlier  # the last value that was clipped
    double low, high  # of the values since the last review

cdef struct Scaling:
    Moments* moments  # of each column
    double rounds  # in which they were seen, those with a zero included
    bint centred


cdef inline double believed_distance(const Moments* seen, double spread) noexcept nogil:
    """How far from the mean a value is still believed. Few values say little of their spread."""
    return max(FAR * (1 + 8 / seen.count) * spread * seen.largest, seen.farthest)
