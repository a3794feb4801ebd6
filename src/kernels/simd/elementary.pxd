# Elementary functions on vectors. Polynomials with long coefficients are minimax fits.

from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport INFINITY, NAN

from kernels.simd.vector cimport (
    any_lane, any_nan, as_bits, as_vec, at_most, bits, choose, equal, less, maximum, minimum,
    only, out_of_line, root, splat, vec,
)

cdef extern from *:
    const double LOG2_E "1.4426950408889634"
    const double LN_2 "0.6931471805599453"
    # Adding 1.5 * 2^52 rounds to an integer, and leaves it in the low bits of the sum.
    const double ROUNDER "6755399441055744.0"

cdef struct Fraction:
    vec numerator, denominator


cdef inline bits no_lanes() noexcept nogil:
    return as_bits(splat(0))


cdef inline bits all_lanes() noexcept nogil:
    return ~no_lanes()


cdef inline vec absolute(vec x) noexcept nogil:
    return only(~as_bits(splat(-0.0)), x)


cdef inline vec with_sign(vec magnitude, vec sign) noexcept nogil:
    return as_vec(as_bits(magnitude) | (as_bits(sign) & as_bits(splat(-0.0))))


cdef inline bits positive(vec x) noexcept nogil:
    return less(splat(0), x)


cdef inline vec positive_part(vec x) noexcept nogil:
    return maximum(x, splat(0))


cdef inline vec ratio(vec numerator, vec denominator) noexcept nogil:
    """numerator / denominator, or 0 where the denominator is 0."""
    return only(~equal(denominator, splat(0)), numerator / denominator)


cdef inline bint any_not_finite(vec x) noexcept nogil:
    return any_nan(x - x)


cdef inline vec beyond_rounding(vec difference, vec magnitude) noexcept nogil:
    """The difference of two numbers of this magnitude, or 0 if it is only a few ulp."""
    return only(~at_most(absolute(difference), 4 * DBL_EPSILON * magnitude), difference)


cdef inline void add_exactly(vec* total, vec* residue, vec x) noexcept nogil:
    """Add x to total, and the rounding error of that sum to residue (Knuth's two-sum)."""
    cdef vec before = total[0]
    cdef vec after = before + x
    cdef vec added = after - before
    total[0] = after
    residue[0] += (before - (after - added)) + (x - added)


cdef inline vec times_power(vec x, vec rounded) noexcept nogil:
    """x 2^k for an x near 1, where `rounded` is ROUNDER + k."""
    return only(
        less(splat(ROUNDER - 1021.5), rounded), as_vec(as_bits(x) + (as_bits(rounded) << 52))
    )


cdef inline vec exp2_product(vec a, vec b) noexcept nogil:
    """2^(a b) for a b <= 1023, within 2 ulp. Results below 2^-1021 are 0, never subnormal.

    The factors come apart because a fused multiply-add then reduces the exact product.
    """
    cdef vec rounded = a * b + ROUNDER
    cdef vec r = a * b - (rounded - ROUNDER)
    cdef vec r2 = r * r
    # Even and odd powers apart: two chains of dependent operations, each half as long.
    cdef vec even = LN_2 + r2 * (0.05550410866482017 + r2 * (0.001333355814676329 + r2 * (
        1.5252733498928506e-05 + r2 * (1.0178198514057572e-07 + r2 * 4.434789960308277e-10)
    )))
    cdef vec odd = 0.24022650695910128 + r2 * (0.009618129107595354 + r2 * (
        0.0001540353045574224 + r2 * (1.3215435897136975e-06 + r2 * 7.07368663056934e-09)
    ))
    return times_power(1.0 + r * (even + r * odd), rounded)


cdef inline vec exp(vec x) noexcept nogil:
    """e^x, infinite from x = 709."""
    return choose(less(x, splat(709)), exp2_product(x, splat(LOG2_E)), x * INFINITY)


cdef inline Fraction exp_of_minus(vec x) noexcept nogil:
    """e^-x for x >= 0, by Pade's approximant of degree 6. A caller that divides anyway has it
    sooner than from the polynomial. Results below 2^-1021 are 0."""
    x = minimum(x, splat(750))
    cdef vec rounded = ROUNDER - x * LOG2_E
    cdef vec r = (ROUNDER - rounded) * LN_2 - x
    cdef vec r2 = r * r
    cdef vec even = (1.0 + r2 * (5.0 / 44)) + r2 * r2 * (1.0 / 792 + r2 * (1.0 / 665280))
    cdef vec odd = (0.5 + r2 * (1.0 / 66)) + r2 * r2 * (1.0 / 15840)
    return Fraction(numerator=times_power(even + r * odd, rounded), denominator=even - r * odd)


cdef inline vec small_exp(vec x, int degree) noexcept nogil:
    """e^x, up to a constant factor and within an ulp, for abs(x) up to 0.0115, 0.068 and 0.46 at
    the degrees 5, 7 and 11."""
    cdef vec x2 = x * x, even, odd
    if degree == 5:
        even = 0.4999999999863358 + x2 * 0.041666942188232005
        odd = 0.16666666666471464 + x2 * 0.008333372693533713
    elif degree == 7:
        even = 0.5000000000006132 + x2 * (0.041666666003740284 + x2 * 0.0013891182701722936)
        odd = 0.1666666666667348 + x2 * (0.008333333259676086 + x2 * 0.00019843818489460188)
    else:
        even = 0.5000000000000313 + x2 * (0.04166666666494422 + x2 * (
            0.001388888923614066 + x2 * (2.4801270912740902e-05 + x2 * 2.769013416124198e-07)
        ))
        odd = 0.16666666666666907 + x2 * (0.008333333333200897 + x2 * (
            0.0001984127010827212 + x2 * (2.7557075941546796e-06 + x2 * 2.515424402141119e-08)
        ))
    return (1.0 + x) + x2 * (even + x * odd)


cdef inline vec atanh_series(vec z) noexcept nogil:
    """(2 atanh(s) - 2 s) / s^3 at z = s^2, for abs(s) up to 0.1716."""
    cdef vec z2 = z * z
    return 0.6666666666666723 + 0.399999999994755 * z + z2 * (
        0.28571428730952253 + 0.22222199600466333 * z
        + z2 * (0.18183516544168113 + 0.15315161305541466 * z + 0.14785740876472028 * z2)
    )


cdef inline vec twice_atanh(vec s) noexcept nogil:
    return 2.0 * s + s * (s * s) * atanh_series(s * s)


cdef inline vec log(vec x) noexcept nogil:
    """ln x within 2 ulp, and NaN unless x is positive."""
    cdef bits subnormal = less(x, splat(DBL_MIN))
    cdef bits normal = as_bits(choose(subnormal, x * 18014398509481984.0, x))  # 2^54
    # Split x into 2^exponent * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
    cdef bits one = as_bits(splat(1))
    cdef bits biased = (normal + (one - as_bits(splat(0.7071067811865476)))) >> 52
    cdef vec f = as_vec(normal - (biased << 52) + one) - 1.0
    cdef vec exponent = as_vec(biased + as_bits(splat(ROUNDER))) - (ROUNDER + 1023)
    exponent -= only(subnormal, splat(54))
    # ln(1 + f) = 2 atanh(s), and 2 s = f - s f.
    cdef vec s = f / (2.0 + f)
    cdef vec of_mantissa = f - s * (f - s * s * atanh_series(s * s))
    return choose(positive(x), exponent * LN_2 + of_mantissa, splat(NAN))


cdef inline vec log_ratio(vec a, vec b) noexcept nogil:
    """ln(a / b), which takes half as long if they are close."""
    cdef vec s = (a - b) / (a + b)
    if any_lane(~less(absolute(s), splat(0.1715))):
        return log(a / b)
    return twice_atanh(s)


cdef inline vec log1p(Fraction x) noexcept nogil:
    """ln(1 + x), for x between 0 and 1. From sqrt(2) - 1 on, it is ln 2 + ln((1 + x) / 2)."""
    cdef bits halved = less(0.41421356 * x.denominator, x.numerator)
    cdef vec shift = only(halved, x.denominator)
    cdef vec s = (x.numerator - shift) / (x.numerator + shift + 2.0 * x.denominator)
    return only(halved, splat(LN_2)) + twice_atanh(s)


cdef inline vec inverse_root_near_one(vec x) noexcept nogil:
    """1 / sqrt(1 + x) within an ulp, for x up to 0.002."""
    cdef vec x2 = x * x
    return (1.0 - 0.5 * x) + x2 * ((0.375 - 0.3125 * x) + x2 * (0.2734375 - 0.24609375 * x))


cdef inline vec inverse_power(vec base, vec exponent) noexcept nogil:
    return exp2_product(exponent, -LOG2_E * log(base))


cdef inline vec decay_factor(vec decay, vec t) noexcept nogil:
    """1 / t^decay. The usual decays need no logarithm."""
    if not any_lane(~equal(decay, splat(0.5))):
        return splat(1) / root(t)
    if not any_lane(~equal(decay, splat(0.25))):
        return splat(1) / root(root(t))
    if not any_lane(~equal(decay, splat(1))):
        return splat(1) / t
    return out_of_line(inverse_power, t, decay)  # or the compiler would always take it
