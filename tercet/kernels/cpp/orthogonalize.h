// Computes Muon's Newton-Schulz steps on the Gram matrix, with less than half of their usual arithmetic.
//
// Each step is X ← X·F, where F is a polynomial of G = XᵀX. So G ← F·G·F, and X is needed only for the first G and for
// the product with all the F at the end. The matrices between are small and symmetric: half of each is computed.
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

// Orthogonalizes `matrices` (count, rows · columns) in place. `quintics` (steps, 3) holds each step's a, b and c.
extern "C" void orthogonalize(Rows matrices, Index count, Index rows, Index columns, Rows quintics, Index steps) {
    const bool is_tall = rows > columns;
    const Index length = larger(rows, columns), width = smaller(rows, columns), size = round_up(width, STRIP);
    const Index stride = size + LANES, area = size * stride;  // rows that are a power of 2 apart would share cache sets
#pragma omp parallel
    {
        Buffer memory(2 * length * stride + 5 * area);
        const Matrix x = {memory, stride}, result = x.from(length);
        Matrix gram = result.from(length), factor = gram.from(size), between = factor.from(size);
        Matrix all_factors = between.from(size), spare = all_factors.from(size);
#pragma omp for schedule(dynamic)
        for (Index number = 0; number < count; number++) {
            const Matrix given = {matrices.row(number), columns};
            if (is_tall) for (Index row = 0; row < rows; row++) memcpy(x[row], given[row], 4 * columns);
            else transpose(given, x, rows, columns);
            scale_all(x.data, length * stride, 1 / frobenius_norm(x.data, length * stride));
            symmetric_product(x.transposed(), x, gram, size, length);
            const float excess = 1.02f * frobenius_norm(gram.data, area);
            scale_all(gram.data, area, 1 / excess);

            for (Index step = 0; step < steps; step++) {
                const float a = quintics.row(step)[0], b = quintics.row(step)[1], c = quintics.row(step)[2];
                symmetric_product(gram.left(), gram, factor, size, size);
                for (Index index = 0; index < area; index += LANES) {
                    write(factor.data + index, b * load(gram.data + index) + c * load(factor.data + index));
                }
                for (Index index = 0; index < size; index++) factor[index][index] += a;
                if (step) symmetric_product(all_factors.left(), factor, spare, size, size);
                else memcpy(spare.data, factor.data, 4 * area);
                const Matrix newest = spare;
                spare = all_factors;
                all_factors = newest;
                if (step == steps - 1) break;
                symmetric_product(gram.left(), factor, between, size, size);
                symmetric_product(between.left(), factor, gram, size, size);
            }

            scale_all(all_factors.data, area, 1 / sqrtf(excess));
            product(x.left(), all_factors, result, length, size, size);
            if (is_tall) for (Index row = 0; row < rows; row++) memcpy(given[row], result[row], 4 * columns);
            else transpose(result, given, columns, rows);
        }
    }
}
