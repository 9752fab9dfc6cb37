// Computes Dropout(act(x)), or Dropout(act(x) ⊙ up) for a gated feed-forward layer, in one pass.
#pragma once

#include "vectors.h"

enum Activation : Index { RELU, SQUARED_RELU, GELU, TANH_GELU, SILU };

struct Activated {
    Floats value, slope;
};

INLINE Floats magnitude(Floats x) { return (Floats)((Bits)x & 0x7fffffff); }

INLINE Floats sigmoid(Floats x) {
    Floats decay = exponential(-magnitude(x));
    return (x < 0 ? decay : splat(1)) / (1 + decay);
}

INLINE Activated activate(Activation kind, Floats x) {
    if (kind == RELU) return {maximum(Floats{}, x), x > 0 ? splat(1) : Floats{}};
    if (kind == SQUARED_RELU) return {maximum(Floats{}, x) * x, 2 * maximum(Floats{}, x)};
    if (kind == GELU) {  // x·Φ(x), with Abramowitz and Stegun's formula 26.2.17 for Φ, which is good to 10⁻⁷
        Floats density = 0.39894228f * exponential(-0.5f * x * x), t = 1 / (1 + 0.2316419f * magnitude(x));
        Floats series = 0.31938153f + t * (-0.35656378f + t * (1.78147794f + t * (-1.82125598f + t * 1.33027443f)));
        Floats tail = density * t * series, cumulative = x < 0 ? tail : 1 - tail;
        return {x * cumulative, cumulative + x * density};
    }
    // The other two are x·σ(u): SiLU with u = x, and the tanh form of GELU with u = 2·√(2/π)·(x + 0.044715·x³).
    const float linear = kind == SILU ? 1 : 1.59576912f, cubic = kind == SILU ? 0 : 0.07135482f;
    Floats gate = sigmoid(x * (linear + cubic * x * x));
    return {x * gate, gate + x * gate * (1 - gate) * (linear + 3 * cubic * x * x)};
}

// A row of `input` holds x and then, if `gated`, up.
extern "C" void activation_forward(
    Rows input, Rows output, Index rows, Index width, Activation kind, Index gated, Dropout dropout
) {
#pragma omp parallel for schedule(static) if (rows * width > PARALLEL_FROM)
    for (Index row = 0; row < rows; row++) {
        const Rows x = input.at(row), up = input.at(row, width), result = output.at(row);
        const auto mask = dropout.row(row);
        const bool drops = bool(dropout), has_gate = gated;
        const Activation function = kind;
        for_vectors(width, EACH_VECTOR {
            Floats y = activate(function, load(x, column, left)).value;
            if (has_gate) y *= load(up, column, left);
            store(result, column, drops ? y * mask.factors(column) : y, left);
        });
    }
}

// With `from_output`, `input` is the output of a ReLU or a squared ReLU, from which the slope follows too.
extern "C" void activation_backward(
    Rows d_output, Rows input, Rows d_input, Index rows, Index width, Activation kind, Index gated, Index from_output,
    Dropout dropout
) {
#pragma omp parallel for schedule(static) if (rows * width > PARALLEL_FROM)
    for (Index row = 0; row < rows; row++) {
        const Rows x = input.at(row), up = input.at(row, width), d_y = d_output.at(row);
        const Rows d_x = d_input.at(row), d_up = d_input.at(row, width);
        const auto mask = dropout.row(row);
        const bool drops = bool(dropout), has_gate = gated, is_squared = from_output && kind == SQUARED_RELU;
        const Activation function = kind;
        for_vectors(width, EACH_VECTOR {
            Floats d = load(d_y, column, left), values = load(x, column, left);
            if (drops) d *= mask.factors(column);
            if (is_squared) {
#pragma omp simd
                for (int lane = 0; lane < LANES; lane++) values[lane] = sqrtf(values[lane]);
            }
            Activated y = activate(function, values);
            if (has_gate) {
                store(d_up, column, d * y.value, left);
                d *= load(up, column, left);
            }
            store(d_x, column, d * y.slope, left);
        });
    }
}
