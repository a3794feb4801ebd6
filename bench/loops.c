/* The loops that a skilled user would write in C, as peers. With -O3 -march=native -ffast-math,
 * GCC vectorizes them, and glibc has a vector exp. Each returns the total loss. */

#include <float.h>
#include <math.h>
#include <stdlib.h>

typedef const double *restrict Losses;

double hedge(Losses losses, long rounds, long n, double eta) {
    double *restrict summed = calloc(n, sizeof(double));
    double total = 0, least = 0;
    for (Losses row = losses; row < losses + rounds * n; row += n) {
        double normalizer = 0, weighted = 0, shift = least;
        least = DBL_MAX;
        for (long k = 0; k < n; k++) {
            double mass = exp((shift - summed[k]) * eta);
            normalizer += mass, weighted += mass * row[k];
            least = fmin(least, summed[k] += row[k]);
        }
        total += weighted / normalizer;
    }
    free(summed);
    return total;
}

/* Far below this, exp takes a slow path. */
static inline double mass_of(double exponent) { return exp(fmax(exponent, -700)); }

double adahedge(Losses losses, long rounds, long n, double eta) {
    double *restrict summed = calloc(n, sizeof(double));
    double total = 0, least = 0, gap = 0, reach = log(n);
    for (Losses row = losses; row < losses + rounds * n; row += n) {
        double before = 0, after = 0, weighted = 0, shift = least;
        eta = gap > 0 ? reach / gap : 1e300, least = DBL_MAX;
        for (long k = 0; k < n; k++) {
            double mass = mass_of((shift - summed[k]) * eta);
            before += mass, weighted += mass * row[k];
            least = fmin(least, summed[k] += row[k]);
        }
        for (long k = 0; k < n; k++) after += mass_of((least - summed[k]) * eta);
        double mix_loss = least - shift - log(after / before) / eta;
        total += weighted / before;
        gap += fmax(weighted / before - mix_loss, 0);
    }
    free(summed);
    return total;
}

/* Michelot's method, from one below the largest entry. */
static inline double level_of(const double *restrict z, long n) {
    double level = -DBL_MAX, last_size = n + 1;
    for (long k = 0; k < n; k++) level = fmax(level, z[k] - 1);
    while (1) {
        double excess = -1, size = 0;
        for (long k = 0; k < n; k++) excess += z[k] > level ? z[k] : 0, size += z[k] > level ? 1. : 0;
        if (size >= last_size) return level;
        level = excess / size, last_size = size;
    }
}

/* A lazy learner steps on from the point before its projection. */
static inline double on_simplex(Losses losses, long rounds, long n, double eta, int lazy) {
    double *restrict z = calloc(n, sizeof(double));
    double total = 0;
    for (Losses row = losses; row < losses + rounds * n; row += n) {
        double level = level_of(z, n), loss = 0;
        for (long k = 0; k < n; k++) {
            double weight = fmax(z[k] - level, 0);
            loss += weight * row[k];
            z[k] = (lazy ? z[k] : weight) - eta * row[k];
        }
        total += loss;
    }
    free(z);
    return total;
}

double ogd(Losses losses, long rounds, long n, double eta) {
    return on_simplex(losses, rounds, n, eta, 0);
}

double ftrl(Losses losses, long rounds, long n, double eta) {
    return on_simplex(losses, rounds, n, eta, 1);
}

/* Replaces each rate by its total loss, on every core. */
void sweep(double (*loop)(Losses, long, long, double), Losses losses, long rounds, long n,
           double *rates, long count) {
#pragma omp parallel for if (count > 1)
    for (long b = 0; b < count; b++) rates[b] = loop(losses, rounds, n, rates[b]);
}
