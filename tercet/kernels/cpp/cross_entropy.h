// Scores each row of logits, and replaces it with its gradient, softmax(z) - target, while it is in the cache.
#pragma once

#include "vectors.h"

// `losses` (rows) gets each row's loss. The labels must be within [0, classes).
extern "C" void cross_entropy(
    Rows logits, Rows labels, Rows losses, Index rows, Index classes, double smoothing, Index needs_grad
) {
#pragma omp parallel if (rows * classes > PARALLEL_FROM)
    {
        Buffer buffer(round_up(classes, LANES));
        float* scores = buffer;
#pragma omp for schedule(static)
        for (Index row = 0; row < rows; row++) {
            const Rows z = logits.at(row);
            const Index label = labels.row<Index>()[row];
            Floats largest = splat(-INFINITY), sum{}, exp_sum{};
            for_vectors(classes, EACH_VECTOR {
                Floats values = load(z, column, left);
                sum += values;
                if (left < LANES) values = lane_numbers() < (int)left ? values : splat(-INFINITY);
                largest = maximum(values, largest);
                write(scores + column, values);
            });
            float peak = largest[0];
            for (int lane = 1; lane < LANES; lane++) peak = largest[lane] > peak ? largest[lane] : peak;
            const float spread = smoothing / classes;
            float loss = (1 - smoothing) * (peak - scores[label]);
            if (smoothing) loss += smoothing * peak - spread * total(sum);

            for (Index column = 0; column < classes; column += LANES) {
                Floats values = exponential(load(scores + column) - peak);
                exp_sum += values;
                write(scores + column, values);
            }
            const float denominator = total(exp_sum), share = 1 / denominator;
            losses.row()[row] = loss + logf(denominator);
            if (!needs_grad) continue;
            scores[label] -= (1 - smoothing) * denominator;
            for_vectors(classes, EACH_VECTOR { store(z, column, load(scores + column) * share - spread, left); });
        }
    }
}
