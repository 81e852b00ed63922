// CUDA does not say which lane holds which element. Here lane l has elements l, l + 32 and so on.
#pragma once
#include "cuda_bf16.h"
#include "cuda_fp16.h"
#include "cuda_runtime.h"

namespace nvcuda::wmma {

enum layout_t { mem_row_major, mem_col_major };
struct row_major { static constexpr layout_t layout = mem_row_major; };
struct col_major { static constexpr layout_t layout = mem_col_major; };
struct matrix_a { static constexpr int rows = 0, columns = 2; };
struct matrix_b { static constexpr int rows = 2, columns = 1; };
struct accumulator { static constexpr int rows = 0, columns = 1; };

template <typename Use, int M, int N, int K, typename T, typename Layout = void>
struct fragment {
    typedef T Element;
    typedef Layout Order;
    static constexpr int sides[] = {M, N, K};
    static constexpr int rows = sides[Use::rows], columns = sides[Use::columns];
    static constexpr int num_elements = rows * columns / 32;
    // In PTX, an A or B of halves has 16 in each lane, whatever its shape.
    static constexpr int bytes =
        __is_same(T, __half) && !__is_same(Use, accumulator) ? 32 : num_elements * sizeof(T);
    T x[num_elements];
};

template <typename F>
size_t offset_of(int slot, const void* p, unsigned pitch, layout_t layout) {
    const size_t bytes = pitch * sizeof(typename F::Element);
    if ((size_t)p % 32 || bytes % 16 || bytes % F::bytes)
        fibers::fail("wmma needs a start that is a multiple of 32 bytes, and a pitch that is one "
                     "of 16 bytes and of a fragment's size");
    const size_t at = slot * 32 + fibers::self->lane, row = at / F::columns, column = at % F::columns;
    return layout == mem_row_major ? row * pitch + column : column * pitch + row;
}

template <typename F>
void load_matrix_sync(F& matrix, const typename F::Element* p, unsigned pitch,
                      layout_t layout = F::Order::layout, AT_LINE) {
    fibers::meet_all(~0u, line, 0);
    for (int slot = 0; slot < F::num_elements; ++slot)
        matrix.x[slot] = p[offset_of<F>(slot, p, pitch, layout)];
}

template <typename F>
void store_matrix_sync(typename F::Element* p, const F& matrix, unsigned pitch, layout_t layout,
                       AT_LINE) {
    fibers::meet_all(~0u, line, 0);
    for (int slot = 0; slot < F::num_elements; ++slot)
        p[offset_of<F>(slot, p, pitch, layout)] = matrix.x[slot];
}

inline float widened(__half x) { return x.value; }
inline float widened(__nv_bfloat16 x) { return __builtin_bit_cast(float, (unsigned)x.bits << 16); }
inline float widened(float x) { return x; }
inline double widened(double x) { return x; }
inline unsigned widened(int x) { return x; }

template <typename A, typename B, typename C>
void mma_sync(C& d, const A& a, const B& b, const C& c, AT_LINE) {
    struct Both { A a; B b; };
    const fibers::Meeting& all = fibers::meet_all(~0u, line, Both{a, b});
    for (int slot = 0; slot < C::num_elements; ++slot) {
        const int at = slot * 32 + fibers::self->lane;
        auto total = widened(c.x[slot]);
        for (int k = 0; k < A::columns; ++k) {
            const int i = at / C::columns * A::columns + k, j = k * B::columns + at % C::columns;
            total += widened(all.from<Both>(i % 32).a.x[i / 32]) *
                     widened(all.from<Both>(j % 32).b.x[j / 32]);
        }
        if constexpr (sizeof d.x[0] == 2) d.x[slot] = __float2half_rn(total);
        else d.x[slot] = total;
    }
}

}  // namespace nvcuda::wmma
