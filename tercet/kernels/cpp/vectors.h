// Defines what all the kernels share: vectors of floats, the tensors that Python passes, and dropout.
// The vectors are the compiler's own, so the same code serves AVX2, AVX-512 and NEON.
#pragma once

#include <math.h>
#include <omp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__AVX512F__)
constexpr int LANES = 16;
#elif defined(__AVX__)
constexpr int LANES = 8;
#else
constexpr int LANES = 4;
#endif

#define INLINE static inline __attribute__((always_inline))

using Index = int64_t;
typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));  // also a comparison's result: -1 for true, 0 for false
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));
typedef uint16_t HalfBits __attribute__((vector_size(2 * LANES)));

INLINE Index smaller(Index a, Index b) { return a < b ? a : b; }
INLINE Index larger(Index a, Index b) { return a > b ? a : b; }
INLINE Index round_up(Index number, Index step) { return (number + step - 1) / step * step; }

INLINE Floats splat(float value) { return value - Floats{}; }
INLINE Floats maximum(Floats a, Floats b) { return a > b ? a : b; }  // b, if either is NaN

INLINE Ints lane_numbers() {
    Ints numbers;
    for (int lane = 0; lane < LANES; lane++) numbers[lane] = lane;
    return numbers;
}

INLINE float total(Floats values) {
    typedef float Four __attribute__((vector_size(16)));
    Four parts[LANES / 4], sum;
    memcpy(parts, &values, sizeof values);
    sum = parts[0];
    for (int part = 1; part < LANES / 4; part++) sum += parts[part];
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

// Computes eˣ for x ≤ 0, as 2ⁿ·eʳ. Below -60 the result is 0, since denormal numbers are slow.
INLINE Floats exponential(Floats x) {
    constexpr float ROUNDER = 12582912;  // adding 1.5 · 2²³ leaves the nearest integer in the lowest bits
    Floats shifted = x * 1.44269504f + ROUNDER, n = shifted - ROUNDER;
    Floats r = x - n * 0.693359375f + n * 2.12194440e-4f;  // ln 2, in two parts
    Floats series = 1 + r * (1 + r * (1.f / 2 + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720))))));
    return x < -60 ? Floats{} : series * (Floats)(((Bits)shifted + 127) << 23);
}

// Reads or writes one vector. If fewer than LANES elements are `left`, only those are touched, and the rest read as 0.
template <class Vector>
INLINE Vector read(const void* from, Index left = LANES) {
    Vector values{};
    if (__builtin_expect(left >= LANES, 1)) memcpy(&values, from, sizeof values);
    else {
        Vector some{};
        memcpy(&some, from, left * (sizeof some / LANES));
        return some;
    }
    return values;
}

template <class Vector>
INLINE void write(void* to, Vector values, Index left = LANES) {
    if (__builtin_expect(left >= LANES, 1)) memcpy(to, &values, sizeof values);
    else {
        Vector some = values;
        memcpy(to, &some, left * (sizeof some / LANES));
    }
}

INLINE Floats load(const float* from, Index left = LANES) { return read<Floats>(from, left); }

// Calls `step(column, left)` for each vector of a row. The full vectors get a loop of their own, with no test of `left`.
template <class Step>
INLINE void for_vectors(Index width, Step step) {
    Index column = 0;
    for (; column + LANES <= width; column += LANES) step(column, Index{LANES});
    if (column < width) step(column, width - column);
}
#define EACH_VECTOR [&](Index column, Index left) __attribute__((always_inline))

// A tensor of fp32 or bf16, seen as rows. `data` is null for a tensor that was not given.
struct Rows {
    char* data;
    Index stride;  // in elements, from one row to the next
    Index is_bf16;

    explicit operator bool() const { return data; }
    Rows at(Index row, Index column = 0) const {
        return {data ? data + (row * stride + column) * (is_bf16 ? 2 : 4) : nullptr, stride, is_bf16};
    }
    template <class Element = float>
    Element* row(Index number = 0) const { return (Element*)data + number * stride; }
};

INLINE Floats load(const Rows row, Index column, Index left) {
    if (!row.is_bf16) return load((float*)row.data + column, left);
    return (Floats)(__builtin_convertvector(read<HalfBits>(row.data + 2 * column, left), Bits) << 16);
}

INLINE void store(const Rows row, Index column, Floats values, Index left) {
    if (!row.is_bf16) return write((float*)row.data + column, values, left);
    Bits bits = (Bits)values;
    Bits rounded = values == values ? bits + 0x7fff + (bits >> 16 & 1) : bits;  // to even; a NaN stays a NaN
    write(row.data + 2 * column, __builtin_convertvector(rounded >> 16, HalfBits), left);
}

// Decides each element by a hash of the seed and its place. So no mask is stored, and threads do not change it.
struct Dropout {
    double probability;
    uint64_t seed;

    explicit operator bool() const { return probability > 0; }

    struct Row {
        uint32_t key;
        int32_t threshold;
        float scale;

        // Returns 0 for a dropped element, and 1 / (1 - probability) for a kept one.
        __attribute__((always_inline)) Floats factors(Index column) const {
            Bits hash = (Bits)lane_numbers() + ((uint32_t)column + key);
            hash = (hash ^ hash >> 16) * 0x7feb352d;
            hash = (hash ^ hash >> 15) * 0x846ca68b;
            return (Ints)(hash >> 8) >= threshold ? splat(scale) : Floats{};
        }
    };

    Row row(Index number) const {
        uint64_t hash = (seed + number) * 0x9e3779b97f4a7c15;
        hash = (hash ^ hash >> 32) * 0xbf58476d1ce4e5b9;
        return {uint32_t(hash >> 32), int32_t(probability * (1 << 24)), float(1 / (1 - probability))};
    }
};

// Zeroed memory of one thread, aligned for vectors.
struct Buffer {
    float* data;

    explicit Buffer(Index floats) {
        Index bytes = round_up(4 * floats + 1, 64);
        data = (float*)memset(aligned_alloc(64, bytes), 0, bytes);
    }
    Buffer(const Buffer&) = delete;
    ~Buffer() { free(data); }
    operator float*() const { return data; }
};

constexpr Index PARALLEL_FROM = 8192;  // elements; for fewer, waking the threads takes longer than the work
