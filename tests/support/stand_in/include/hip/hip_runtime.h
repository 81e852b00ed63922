// HIP's keywords, and the built-ins that clang has for AMD's GPUs.
#pragma once
#include "../fibers.h"

#define __global__
#define __device__
#define __shared__ static
#define AT_LINE unsigned line = __builtin_LINE()

inline unsigned __builtin_amdgcn_workitem_id_x() { return fibers::self->id; }
inline unsigned __builtin_amdgcn_workgroup_id_x() { return fibers::block.x; }
inline unsigned __builtin_amdgcn_workgroup_id_y() { return fibers::block.y; }
inline unsigned __builtin_amdgcn_workgroup_id_z() { return fibers::block.z; }
inline unsigned __builtin_amdgcn_grid_size_x() { return fibers::grid.x * fibers::threads; }
inline unsigned __builtin_amdgcn_grid_size_y() { return fibers::grid.y; }
inline unsigned __builtin_amdgcn_grid_size_z() { return fibers::grid.z; }

// The bits of each half of a mask that are below this lane, and a number to add to their count.
inline unsigned __builtin_amdgcn_mbcnt_lo(unsigned mask, unsigned base) {
    return base + __builtin_popcountll(mask & ((1ull << fibers::self->lane) - 1));
}
inline unsigned __builtin_amdgcn_mbcnt_hi(unsigned mask, unsigned base) {
    return base + __builtin_popcountll(mask & ((1ull << fibers::self->lane) - 1) >> 32);
}

#define __builtin_fmaf16 fibers::fused

inline void __builtin_amdgcn_fence(int, const char*) {}
// The call is in one helper function, so all barriers look alike here.
inline void __builtin_amdgcn_s_barrier(AT_LINE) { fibers::barrier(line); }
inline void __builtin_amdgcn_wave_barrier(AT_LINE) { fibers::meet(fibers::LOCKSTEP, line, 0); }

inline int __builtin_amdgcn_ds_bpermute(int address, int value, AT_LINE) {
    return fibers::shuffle(fibers::LOCKSTEP, line, value, (unsigned)address / 4 % fibers::warp_size);
}
inline unsigned long long __builtin_amdgcn_ballot_w64(bool vote, AT_LINE) {
    return fibers::ballot(fibers::LOCKSTEP, line, vote);
}

enum { __HIP_MEMORY_SCOPE_AGENT = 4 };
#define ATOMIC(name, combine) \
    template <typename T> T __hip_atomic_##name(T* p, T value, int, int) { \
        return fibers::update(p, value, fibers::combine<T>); \
    }
ATOMIC(fetch_add, add) ATOMIC(fetch_min, least) ATOMIC(fetch_max, greatest) ATOMIC(exchange, second)
ATOMIC(fetch_and, both) ATOMIC(fetch_or, either) ATOMIC(fetch_xor, differ)

template <typename T>
void __hip_atomic_compare_exchange_strong(T* p, T* expected, T desired, int, int, int) {
    *expected = fibers::exchange_if(p, *expected, desired);
}

// A lane brings `depth` elements of a row of A and of a column of B, and has `slots` of C.
template <typename Sum, int depth, int slots, typename A, typename B, typename C>
C matrix_product(unsigned lanes, unsigned line, const void* a, const void* b, C c) {
    if (lanes != fibers::warp_size) fibers::fail("line %u needs %u lanes", line, lanes);
    struct Both { A a[depth]; B b[depth]; } mine;
    __builtin_memcpy(mine.a, a, sizeof mine.a), __builtin_memcpy(mine.b, b, sizeof mine.b);
    const fibers::Meeting& all = fibers::meet_all(fibers::LOCKSTEP, line, mine);
    const unsigned column = fibers::self->lane % 16, part = fibers::self->lane / 16;
    for (int slot = 0; slot < slots; ++slot) {
        // On gfx11 each group of 16 lanes has all of k. Other GPUs spread it over the groups.
        const bool is_gfx11 = depth == 16;
        const unsigned row = is_gfx11 ? slot * 2 + part : part * slots + slot;
        const unsigned first = is_gfx11 ? part : 0, end = is_gfx11 ? part + 1 : lanes / 16;
        if (is_gfx11 && __builtin_memcmp(&mine, &all.from<Both>(column), sizeof mine))
            fibers::fail("line %u needs the same A and B in both halves of the wavefront", line);
        Sum total = c[slot];
        for (unsigned group = first; group < end; ++group)
            for (int k = 0; k < depth; ++k)
                total += (Sum)all.from<Both>(group * 16 + row).a[k] *
                         (Sum)all.from<Both>(group * 16 + column).b[k];
        c[slot] = total;
    }
    return c;
}

template <typename V, typename C>
C __builtin_amdgcn_mfma_f32_16x16x16f16(V a, V b, C c, int, int, int, AT_LINE) {
    return matrix_product<float, 4, 4, _Float16, _Float16>(64, line, &a, &b, c);
}
struct Bfloat16 {
    unsigned short bits;
    operator float() const { return __builtin_bit_cast(float, (unsigned)bits << 16); }
};
template <typename V, typename C>
C __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(V a, V b, C c, int, int, int, AT_LINE) {
    return matrix_product<float, 4, 4, Bfloat16, Bfloat16>(64, line, &a, &b, c);
}
template <typename C>
C __builtin_amdgcn_mfma_f32_16x16x4f32(float a, float b, C c, int, int, int, AT_LINE) {
    return matrix_product<float, 1, 4, float, float>(64, line, &a, &b, c);
}
template <typename C>
C __builtin_amdgcn_mfma_i32_16x16x32_i8(long a, long b, C c, int, int, int, AT_LINE) {
    return matrix_product<unsigned, 8, 4, signed char, signed char>(64, line, &a, &b, c);
}

#define FLOAT_WMMA(name, depth, T) \
    template <typename V, typename C> \
    C __builtin_amdgcn_wmma_f32_16x16x16_##name(V a, V b, C c, AT_LINE) { \
        static_assert(sizeof a == depth * sizeof(T)); \
        return matrix_product<float, depth, 8, T, T>(32, line, &a, &b, c); \
    }
FLOAT_WMMA(f16_w32, 16, _Float16) FLOAT_WMMA(f16_w32_gfx12, 8, _Float16)
FLOAT_WMMA(bf16_w32, 16, Bfloat16) FLOAT_WMMA(bf16_w32_gfx12, 8, Bfloat16)

template <typename V, typename C>
C __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(bool is_a_signed, V a, bool is_b_signed, V b, C c,
                                             bool, AT_LINE) {
    short wide[2][sizeof a];
    for (int k = 0; k < sizeof a; ++k) {
        wide[0][k] = is_a_signed ? ((signed char*)&a)[k] : ((unsigned char*)&a)[k];
        wide[1][k] = is_b_signed ? ((signed char*)&b)[k] : ((unsigned char*)&b)[k];
    }
    return matrix_product<unsigned, sizeof a, 8, short, short>(32, line, wide[0], wide[1], c);
}
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12 __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32

#include "../lockstep.h"
