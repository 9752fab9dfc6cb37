// Computes sum = hidden + Dropout(update) and Norm(sum) in one pass over each row. Either half may be left out.
#pragma once

#include "vectors.h"

struct Moments {
    float mean, scale;  // the norm is (x - mean) · scale. RMSNorm has a mean of 0.
};

INLINE Moments moments(const float* row, Index width, bool centered, float eps) {
    Floats sum{}, squares{};
    if (centered) for_vectors(width, EACH_VECTOR { sum += load(row + column, left); });
    float mean = centered ? total(sum) / width : 0;
    for_vectors(width, EACH_VECTOR {
        Floats deviation = lane_numbers() < (int)left ? load(row + column, left) - mean : Floats{};
        squares += deviation * deviation;
    });
    return {mean, 1 / sqrtf(total(squares) / width + eps)};
}

// `saved` (rows, 2) gets the moments.
extern "C" void residual_norm_forward(
    Rows hidden, Rows update, Rows weight, Rows bias, Rows sum, Rows normed, Rows saved,
    Index rows, Index width, Index centered, double eps, Dropout dropout
) {
#pragma omp parallel for schedule(static) if (rows * width > PARALLEL_FROM)
    for (Index row = 0; row < rows; row++) {
        const float* x = hidden.row(row);
        if (update) {
            const Rows change = update.at(row);
            const auto mask = dropout.row(row);
            const bool drops = bool(dropout);
            float* result = sum.row(row);
            for_vectors(width, EACH_VECTOR {
                Floats added = load(change, column, left);
                if (drops) added *= mask.factors(column);
                write(result + column, load(x + column, left) + added, left);
            });
            x = result;
        }
        if (!weight) continue;
        const Moments found = *(Moments*)saved.row(row) = moments(x, width, centered, eps);
        const Rows output = normed.at(row);
        const float *gain = weight.row(), *shift = bias.row();
        for_vectors(width, EACH_VECTOR {
            Floats y = (load(x + column, left) - found.mean) * found.scale * load(gain + column, left);
            store(output, column, shift ? y + load(shift + column, left) : y, left);
        });
    }
}

// Each thread adds to its own row of `d_weight` and `d_bias` (threads, width).
extern "C" void residual_norm_backward(
    Rows d_sum, Rows d_normed, Rows sum, Rows weight, Rows saved, Rows d_hidden, Rows d_update, Rows d_weight,
    Rows d_bias, Index rows, Index width, Index centered, Dropout dropout, Index threads
) {
#pragma omp parallel for schedule(static) num_threads(threads) if (rows * width > PARALLEL_FROM)
    for (Index row = 0; row < rows; row++) {
        const float* from_residual = d_sum ? d_sum.row(row) : nullptr;
        const float* d_x = from_residual;
        if (d_normed) {
            const Moments found = *(Moments*)saved.row(row);
            const Rows d_y = d_normed.at(row);
            const float *x = sum.row(row), *gain = weight.row();
            float *d_gain = d_weight.row(omp_get_thread_num()), *d_shift = d_bias.row(omp_get_thread_num());
            Floats plain_sum{}, weighted_sum{};
            for_vectors(width, EACH_VECTOR {
                Floats d = load(d_y, column, left), unit = (load(x + column, left) - found.mean) * found.scale;
                write(d_gain + column, load(d_gain + column, left) + d * unit, left);
                if (d_shift) write(d_shift + column, load(d_shift + column, left) + d, left);
                d *= load(gain + column, left);
                plain_sum += d;
                weighted_sum += d * unit;
            });
            const float offset = centered ? total(plain_sum) / width : 0, slope = total(weighted_sum) / width;
            float* result = d_hidden.row(row);
            for_vectors(width, EACH_VECTOR {
                Floats unit = (load(x + column, left) - found.mean) * found.scale;
                Floats d = (load(d_y, column, left) * load(gain + column, left) - offset - unit * slope) * found.scale;
                write(result + column, from_residual ? d + load(from_residual + column, left) : d, left);
            });
            d_x = result;
        }
        if (!d_update) continue;
        const Rows output = d_update.at(row);
        const auto mask = dropout.row(row);
        const bool drops = bool(dropout);
        for_vectors(width, EACH_VECTOR {
            Floats d = load(d_x + column, left);
            store(output, column, drops ? d * mask.factors(column) : d, left);
        });
    }
}
