// Computes Muon's Newton-Schulz steps with about two thirds of their usual arithmetic.
//
// Each step is X ← X·F, where F is a polynomial of G = XᵀX. Both are small and symmetric, so half of each is computed.
// The last step takes its G as F·G·F from the step before, and X is then multiplied by both F at once. That shortcut
// would magnify rounding too much after the first step, whose F is the largest.
#pragma once

#include "product.h"

// Computes c = a·b (size, size), which must be symmetric. The tiles below the diagonal are mirrored.
static void symmetric_product(Strided a, Matrix b, Matrix c, Index size, Index depth) {
    constexpr Index DEPTH_AT_ONCE = 128;  // so that a strip of b stays in the first-level cache
    for (Index k = 0; k < depth; k += DEPTH_AT_ONCE) {
        Strided a_part = {a.data + k * a.column_step, a.row_step, a.column_step};
        for (Index column = 0; column < size; column += STRIP) {
            product(a_part, b.from(k, column), c.from(0, column), column + STRIP, STRIP, smaller(DEPTH_AT_ONCE, depth - k), k);
        }
    }
    for (Index column = STRIP; column < size; column += STRIP) transpose(c.from(0, column), c.from(column), column, STRIP);
}

static void scale_all(float* values, Index count, float factor) {
    for (Index index = 0; index < count; index += LANES) write(values + index, load(values + index) * factor);
}

static float frobenius_norm(const float* values, Index count) {
    Floats squares{};
    for (Index index = 0; index < count; index += LANES) squares += load(values + index) * load(values + index);
    return fmaxf(sqrtf(total(squares)), 1e-12f);
}

// Computes factor = a + b·G + c·G².
static void quintic_factor(const float* abc, Matrix gram, Matrix factor, Index size) {
    symmetric_product(gram.left(), gram, factor, size, size);
    for (Index index = 0; index < size * gram.stride; index += LANES) {
        write(factor.data + index, abc[1] * load(gram.data + index) + abc[2] * load(factor.data + index));
    }
    for (Index index = 0; index < size; index++) factor[index][index] += abc[0];
}

// Orthogonalizes `matrices` (count, rows · columns) in place. `quintics` (3, 3) holds each step's a, b and c.
extern "C" void orthogonalize(Rows matrices, Index count, Index rows, Index columns, Rows quintics) {
    const bool is_tall = rows > columns;
    const Index length = larger(rows, columns), width = smaller(rows, columns), size = round_up(width, STRIP);
    const Index stride = size + LANES, area = size * stride;  // rows that are a power of 2 apart would share cache sets
#pragma omp parallel
    {
        Buffer memory(2 * length * stride + 3 * area);
        const Matrix x = {memory, stride}, first_x = x.from(length);
        const Matrix gram = first_x.from(length), factor = gram.from(size), other = factor.from(size);
#pragma omp for schedule(dynamic)
        for (Index number = 0; number < count; number++) {
            const Matrix given = {matrices.row(number), columns};
            if (is_tall) for (Index row = 0; row < rows; row++) memcpy(x[row], given[row], 4 * columns);
            else transpose(given, x, rows, columns);
            scale_all(x.data, length * stride, 1 / frobenius_norm(x.data, length * stride));

            symmetric_product(x.transposed(), x, gram, size, length);
            const float excess = 1.02f * frobenius_norm(gram.data, area);
            scale_all(gram.data, area, 1 / excess);
            quintic_factor(quintics.row(0), gram, factor, size);
            scale_all(factor.data, area, 1 / sqrtf(excess));
            product(x.left(), factor, first_x, length, size, size);

            symmetric_product(first_x.transposed(), first_x, gram, size, length);
            quintic_factor(quintics.row(1), gram, factor, size);
            symmetric_product(gram.left(), factor, other, size, size);
            symmetric_product(other.left(), factor, gram, size, size);
            quintic_factor(quintics.row(2), gram, other, size);
            const Matrix both_factors = gram;
            symmetric_product(factor.left(), other, both_factors, size, size);
            product(first_x.left(), both_factors, x, length, size, size);

            if (is_tall) for (Index row = 0; row < rows; row++) memcpy(given[row], x[row], 4 * columns);
            else transpose(x, given, columns, rows);
        }
    }
}
