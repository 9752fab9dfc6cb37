// Multiplies small matrices that are already in the cache. Large products are torch's.
#pragma once

#include "vectors.h"

constexpr int STRIP = 2 * LANES;  // the columns that a tile computes at once

// The left factor. Swapping its two steps transposes it.
struct Strided {
    const float* data;
    Index row_step, column_step;
};

// The right factor or the result, whose rows are whole strips.
struct Matrix {
    float* data;
    Index stride;

    float* operator[](Index row) const { return data + row * stride; }
    Matrix from(Index row, Index column = 0) const { return {data + row * stride + column, stride}; }
    Strided left() const { return {data, stride, 1}; }
    Strided transposed() const { return {data, 1, stride}; }
};

// Keeps ROWS × STRIP sums in registers while it runs through the depth.
template <int ROWS>
INLINE void tile(Strided a, Matrix b, Matrix c, Index depth, bool add) {
    Floats sums[ROWS][2];
#pragma GCC unroll 6
    for (int row = 0; row < ROWS; row++) {
        sums[row][0] = add ? load(c[row]) : Floats{};
        sums[row][1] = add ? load(c[row] + LANES) : Floats{};
    }
#pragma GCC unroll 2
    for (Index k = 0; k < depth; k++) {
        Floats first = load(b[k]), second = load(b[k] + LANES);
#pragma GCC unroll 6
        for (int row = 0; row < ROWS; row++) {
            float factor = a.data[row * a.row_step + k * a.column_step];
            sums[row][0] += factor * first;
            sums[row][1] += factor * second;
        }
    }
#pragma GCC unroll 6
    for (int row = 0; row < ROWS; row++) {
        write(c[row], sums[row][0]);
        write(c[row] + LANES, sums[row][1]);
    }
}

// Computes c = a·b, or with `add` c += a·b, for a (rows, depth) and b (depth, columns).
static __attribute__((noinline)) void product(
    Strided a, Matrix b, Matrix c, Index rows, Index columns, Index depth, bool add = false
) {
    for (Index column = 0; column < columns; column += STRIP) {
        for (Index row = 0, height; row < rows; row += height) {
            Index left = rows - row;
            Strided a_rows = {a.data + row * a.row_step, a.row_step, a.column_step};
            height = left >= 6 && left != 8 ? 6 : left >= 4 ? 4 : left >= 2 ? 2 : 1;  // 4 + 4 is faster than 6 + 2
            if (height == 6) tile<6>(a_rows, b.from(0, column), c.from(row, column), depth, add);
            else if (height == 4) tile<4>(a_rows, b.from(0, column), c.from(row, column), depth, add);
            else if (height == 2) tile<2>(a_rows, b.from(0, column), c.from(row, column), depth, add);
            else tile<1>(a_rows, b.from(0, column), c.from(row, column), depth, add);
        }
    }
}

// Writes the transpose of `from` (rows, columns), in squares of four by four where they fit.
static __attribute__((noinline)) void transpose(Matrix from, Matrix to, Index rows, Index columns) {
    typedef float Four __attribute__((vector_size(16), aligned(4), may_alias));
    Index whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
    for (Index row = 0; row < whole_rows; row += 4) {
        for (Index column = 0; column < whole_columns; column += 4) {
            Four a = *(Four*)(from[row] + column), b = *(Four*)(from[row + 1] + column);
            Four c = *(Four*)(from[row + 2] + column), d = *(Four*)(from[row + 3] + column);
            Four low_ab = {a[0], b[0], a[1], b[1]}, high_ab = {a[2], b[2], a[3], b[3]};
            Four low_cd = {c[0], d[0], c[1], d[1]}, high_cd = {c[2], d[2], c[3], d[3]};
            *(Four*)(to[column] + row) = Four{low_ab[0], low_ab[1], low_cd[0], low_cd[1]};
            *(Four*)(to[column + 1] + row) = Four{low_ab[2], low_ab[3], low_cd[2], low_cd[3]};
            *(Four*)(to[column + 2] + row) = Four{high_ab[0], high_ab[1], high_cd[0], high_cd[1]};
            *(Four*)(to[column + 3] + row) = Four{high_ab[2], high_ab[3], high_cd[2], high_cd[3]};
        }
    }
    for (Index row = 0; row < rows; row++) {
        for (Index column = row < whole_rows ? whole_columns : 0; column < columns; column++) {
            to[column][row] = from[row][column];
        }
    }
}
