// Computes attention from the projections: QK-norm, rotation, the mask, softmax, dropout and both products.
//
// One thread takes one key head of one row, a strip of queries at a time. The scores are held as (keys, strip), so a
// softmax runs down the vectors' lanes, and keys that no query of the strip sees are skipped. No weights are stored:
// the backward pass computes them again.
#pragma once

#include "product.h"

// The tensors are (batch · length, heads · head_dim), unless a comment says otherwise.
struct Attention {
    Rows query, key, value;
    Rows query_norm, key_norm;  // (head_dim), the weights of RMSNorm
    Rows cos, sin;              // (batch or 1, length · head_dim)
    Rows is_real, is_global;    // (batch or 1, keys), a byte each
    Index batch, queries, keys, heads, key_heads, head_dim, causal, window;
    double scale, eps;
    Dropout dropout;
};

struct AttentionGradients {
    Rows output, query, key, value;
    Rows query_norm, key_norm;  // (batch · key_heads, head_dim), a row for each task
};

// Holds one thread's buffers, and does its tasks.
struct HeadWorker {
    struct Span {
        Index start, count;
    };

    const Attention& in;
    const Index size = in.head_dim, padded = round_up(size, STRIP), half = size / 2;
    Buffer memory{(4 * padded + 2 * STRIP) * in.keys + 4 * STRIP * padded};
    float* unused = memory;
    Matrix take(Index rows, Index stride) { return {(unused += rows * stride) - rows * stride, stride}; }

    const Matrix key = take(in.keys, padded), value = take(in.keys, padded);
    const Matrix d_key = take(in.keys, padded), d_value = take(in.keys, padded);
    const Matrix weights = take(in.keys, STRIP), d_scores = take(in.keys, STRIP);
    const Matrix query = take(STRIP, padded), d_output = take(STRIP, padded), result = take(STRIP, padded);
    const Matrix by_lane = take(padded, STRIP);

    Index row, key_head, head, first, count;  // the strip is the queries [first, first + count) of `head`
    const uint8_t *is_real, *is_global;
    Index real_end, global_end;  // no key from here on is real, or global
    Span spans[2];               // the keys that the strip may see: global ones before its window, and the rest

    explicit HeadWorker(const Attention& attention) : in(attention) {}

    void start_task(Index task) {
        row = task / in.key_heads;
        key_head = task % in.key_heads;
        is_real = in.is_real ? in.is_real.row<uint8_t>(row) : nullptr;
        is_global = in.is_global ? in.is_global.row<uint8_t>(row) : nullptr;
        for (real_end = in.keys; is_real && real_end && !is_real[real_end - 1];) real_end--;
        for (global_end = is_global ? real_end : 0; global_end && !is_global[global_end - 1];) global_end--;
        for (Index k = 0; k < real_end; k++) {
            prepare(in.key.at(row * in.keys + k, key_head * size), in.key_norm, k, 1, key[k]);
            widen(in.value.at(row * in.keys + k, key_head * size), value[k]);
        }
    }

    // Calls `work` for each strip of each query head that shares the task's key head.
    template <class Work>
    void for_strips(Work work) {
        Index group = in.heads / in.key_heads;
        for (head = key_head * group; head < (key_head + 1) * group; head++) {
            for (first = 0; first < in.queries; first += STRIP) {
                count = smaller(STRIP, in.queries - first);
                find_spans();
                compute_weights();
                work();
            }
        }
    }

    void forward(Rows output) {
        for_strips([&] {
            if (in.dropout) for_keys([&](Index k, int lane) {
                write(weights[k] + lane, load(weights[k] + lane) * mask_of(k).factors(first + lane));
            });
            sum_over_keys(value, weights);
            for (Index q = 0; q < count; q++) narrow(result[q], at_query(output, q));
        });
    }

    void backward(const AttentionGradients& d, Index task) {
        memset(d_key.data, 0, 4 * in.keys * padded);
        memset(d_value.data, 0, 4 * in.keys * padded);
        for_strips([&] {
            for (Index q = 0; q < count; q++) widen(at_query(d.output, q), d_output[q]);
            dot_with_keys(value, d_output, d_scores);
            softmax_backward();
            for (Span span : spans) {
                product(weights.from(span.start).left(), d_output, d_value.from(span.start), span.count, padded, count, true);
                product(d_scores.from(span.start).left(), query, d_key.from(span.start), span.count, padded, count, true);
            }
            sum_over_keys(key, d_scores);
            for (Index q = 0; q < count; q++) {
                Rows raw = at_query(in.query, q), d_raw = at_query(d.query, q);
                prepare_backward(result[q], raw, in.query_norm, first + q, in.scale, d_raw, d.query_norm.at(task));
            }
        });
        for (Index k = 0; k < in.keys; k++) {
            Index place = row * in.keys + k, column = key_head * size;
            prepare_backward(d_key[k], in.key.at(place, column), in.key_norm, k, 1, d.key.at(place, column), d.key_norm.at(task));
            narrow(d_value[k], d.value.at(place, column));
        }
    }

    // The mask

    void find_spans() {
        bool has_global = false;
        for (Index q = first; q < smaller(first + count, global_end); q++) has_global |= is_global[q];
        bool is_banded = in.window && !has_global;
        Index start = is_banded ? larger(0, first - in.window) : 0;
        Index end = in.causal ? first + count : is_banded ? larger(global_end, first + count + in.window) : in.keys;
        end = smaller(end, real_end);
        start = smaller(start, end);
        spans[0] = {0, smaller(global_end, start)};
        spans[1] = {start, end - start};
    }

    // Sets the scores of the hidden pairs to -∞.
    void hide() {
        if (!in.causal && !in.window && !is_real) return;
        int32_t global_queries[STRIP] = {};
        for (Index q = first; q < smaller(first + count, global_end); q++) global_queries[q - first] = -is_global[q];
        const int32_t window = in.window, reach = in.causal ? window - 1 : window;
        for (Span span : spans) {
            for (Index k = span.start; k < span.start + span.count; k++) {
                bool is_padding = is_real && !is_real[k], has_later = in.causal && k > first;
                bool has_far = window && larger(first + STRIP - 1 - k, k - first) > reach && !(is_global && is_global[k]);
                if (!is_padding && !has_later && !has_far) continue;
                for (int lane = 0; lane < STRIP; lane += LANES) {
                    Ints distance = lane_numbers() + int32_t(first + lane - k), hidden = Ints{} - is_padding;
                    if (has_later) hidden |= distance < 0;
                    if (has_far) hidden |= ((distance > reach) | (distance < -reach)) & ~read<Ints>(global_queries + lane);
                    write(weights[k] + lane, hidden ? splat(-INFINITY) : load(weights[k] + lane));
                }
            }
        }
    }

    // The softmax

    template <class Step>
    __attribute__((always_inline)) void for_keys(Step step) {
        for (Span span : spans) {
            for (Index k = span.start; k < span.start + span.count; k++) {
                step(k, 0);
                step(k, LANES);
            }
        }
    }

    void compute_weights() {
        for (Index q = 0; q < count; q++) prepare(at_query(in.query, q), in.query_norm, first + q, in.scale, query[q]);
        dot_with_keys(key, query, weights);
        hide();
        float* scores = weights.data;
        Floats peak[2] = {splat(-1e30f), splat(-1e30f)}, sum[2] = {};
        for_keys([&](Index k, int lane) { peak[!!lane] = maximum(load(scores + k * STRIP + lane), peak[!!lane]); });
        for_keys([&](Index k, int lane) {
            Floats weight = exponential(load(scores + k * STRIP + lane) - peak[!!lane]);
            sum[!!lane] += weight;
            write(scores + k * STRIP + lane, weight);
        });
        for (Floats& part : sum) part = part == 0 ? Floats{} : 1 / part;  // a padding token may see no key
        for_keys([&](Index k, int lane) { write(scores + k * STRIP + lane, load(scores + k * STRIP + lane) * sum[!!lane]); });
    }

    // Turns `d_scores` from the gradient of the dropped weights into that of the scores, and drops the weights.
    void softmax_backward() {
        float *p = weights.data, *d = d_scores.data;
        const bool drops = bool(in.dropout);
        Floats mean[2] = {};
        for_keys([&](Index k, int lane) {
            Floats weighted = load(p + k * STRIP + lane) * load(d + k * STRIP + lane);
            mean[!!lane] += drops ? weighted * mask_of(k).factors(first + lane) : weighted;
        });
        for_keys([&](Index k, int lane) {
            Floats weight = load(p + k * STRIP + lane), dropped = weight;
            if (drops) write(p + k * STRIP + lane, dropped *= mask_of(k).factors(first + lane));
            write(d + k * STRIP + lane, dropped * load(d + k * STRIP + lane) - weight * mean[!!lane]);
        });
    }

    Dropout::Row mask_of(Index k) const { return in.dropout.row((row * in.heads + head) * in.keys + k); }

    // The products

    // Computes to[k][q] = of_keys[k] · of_queries[q].
    void dot_with_keys(Matrix of_keys, Matrix of_queries, Matrix to) {
        transpose(of_queries, by_lane, round_up(count, 4), size);
        for (Span span : spans) product(of_keys.from(span.start).left(), by_lane, to.from(span.start), span.count, STRIP, size);
    }

    // Computes result[q] = Σₖ factors[k][q] · of_keys[k].
    void sum_over_keys(Matrix of_keys, Matrix factors) {
        product(factors.from(spans[1].start).transposed(), of_keys.from(spans[1].start), result, count, padded, spans[1].count);
        if (spans[0].count) product(factors.transposed(), of_keys, result, count, padded, spans[0].count, true);
    }

    // One head of one token

    Rows at_query(Rows tensor, Index q) const { return tensor.at(row * in.queries + first + q, head * size); }

    __attribute__((always_inline)) void widen(Rows from, float* to) const {
        for_vectors(size, EACH_VECTOR { write(to + column, load(from, column, left)); });
    }

    __attribute__((always_inline)) void narrow(const float* from, Rows to) const {
        for_vectors(size, EACH_VECTOR { store(to, column, load(from + column), left); });
    }

    // Rotates each pair (x[i], x[i + head_dim/2]) by the position's angle, or with a `direction` of -1 back again.
    __attribute__((always_inline)) void rotate(float* x, Index position, float direction) const {
        const float *cos = in.cos.row(row) + position * size + half, *sin = in.sin.row(row) + position * size + half;
        float* second = x + half;
        for_vectors(half, EACH_VECTOR {
            Floats a = load(x + column, left), b = load(second + column, left);
            Floats c = load(cos + column, left), s = load(sin + column, left) * direction;
            write(x + column, a * c - b * s, left);
            write(second + column, b * c + a * s, left);
        });
    }

    // Computes to = scale · Rotate(RMSNorm(from)).
    void prepare(Rows from, Rows norm, Index position, float scale, float* to) const {
        Floats squares{};
        const float* gain = norm.row();
        for_vectors(size, EACH_VECTOR {
            Floats x = load(from, column, left);
            squares += x * x;
            write(to + column, gain ? x * load(gain + column, left) : x * scale);
        });
        if (in.cos) rotate(to, position, 1);
        if (!gain) return;
        scale /= sqrtf(total(squares) / size + (float)in.eps);
        for (Index column = 0; column < size; column += LANES) write(to + column, load(to + column) * scale);
    }

    void prepare_backward(float* d, Rows from, Rows norm, Index position, float scale, Rows d_from, Rows d_norm) const {
        if (in.cos) rotate(d, position, -1);
        if (!norm) return for_vectors(size, EACH_VECTOR { store(d_from, column, load(d + column) * scale, left); });
        const float* gain = norm.row();
        float* d_gain = d_norm.row();
        Floats squares{}, weighted{};
        for_vectors(size, EACH_VECTOR {
            Floats x = load(from, column, left);
            squares += x * x;
            weighted += x * load(d + column) * load(gain + column, left);
        });
        const float inverse = 1 / (total(squares) / size + (float)in.eps), slope = total(weighted) / size * inverse;
        scale *= sqrtf(inverse);
        for_vectors(size, EACH_VECTOR {
            Floats x = load(from, column, left), d_y = load(d + column);
            write(d_gain + column, load(d_gain + column, left) + d_y * x * scale, left);
            store(d_from, column, (d_y * load(gain + column, left) - x * slope) * scale, left);
        });
    }
};

extern "C" void attention_forward(Attention attention, Rows output) {
#pragma omp parallel
    {
        HeadWorker worker(attention);
#pragma omp for schedule(guided)
        for (Index task = 0; task < attention.batch * attention.key_heads; task++) {
            worker.start_task(task);
            worker.forward(output);
        }
    }
}

extern "C" void attention_backward(Attention attention, AttentionGradients gradients) {
#pragma omp parallel
    {
        HeadWorker worker(attention);
#pragma omp for schedule(guided)
        for (Index task = 0; task < attention.batch * attention.key_heads; task++) {
            worker.start_task(task);
            worker.backward(gradients, task);
        }
    }
}
