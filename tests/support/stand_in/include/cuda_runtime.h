// What nvcc and NVRTC declare without an include.
#pragma once
#include "fibers.h"

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads, blocks)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define threadIdx (fibers::Triple{fibers::self->id, 0, 0})
#define blockIdx fibers::block
#define gridDim fibers::grid
#define AT_LINE unsigned line = __builtin_LINE()

extern "C" {
float fabsf(float), floorf(float), ceilf(float), truncf(float), rintf(float);
float copysignf(float, float), fmaf(float, float, float);
double fabs(double), floor(double), ceil(double), trunc(double), rint(double);
double copysign(double, double), fma(double, double, double);

inline void __assertfail(const char* what, const char* file, unsigned line, const char*, size_t) {
    fibers::fail("%s:%u: %s", file, line, what);
}
}

inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fsqrt_rn(float a) { return __builtin_sqrtf(a); }
inline float rsqrtf(float a) { return 1 / __builtin_sqrt(a); }
inline double __dmul_rn(double a, double b) { return a * b; }
inline double __ddiv_rn(double a, double b) { return a / b; }
inline double __dsqrt_rn(double a) { return __builtin_sqrt(a); }
inline float __uint_as_float(unsigned a) { return __builtin_bit_cast(float, a); }
inline unsigned __float_as_uint(float a) { return __builtin_bit_cast(unsigned, a); }
inline double __longlong_as_double(long long a) { return __builtin_bit_cast(double, a); }
inline long long __double_as_longlong(double a) { return __builtin_bit_cast(long long, a); }
inline int __clz(int a) { return a ? __builtin_clz(a) : 32; }
inline int __clzll(long long a) { return a ? __builtin_clzll(a) : 64; }
inline int __popc(unsigned a) { return __builtin_popcount(a); }
inline int __popcll(unsigned long long a) { return __builtin_popcountll(a); }

inline void __syncthreads(AT_LINE) { fibers::barrier(line); }
inline void __syncwarp(unsigned mask = ~0u, AT_LINE) { fibers::meet(mask, line, 0); }
inline void __threadfence() {}
inline void __threadfence_block() {}

// An empty mask would ask the scheduler for lockstep, which CUDA does not have.
inline fibers::Mask named(unsigned mask) {
    if (!mask) fibers::fail("a warp function names no lanes");
    return mask;
}

#define SHUFFLE(name, source) \
    template <typename T> T name(unsigned mask, T value, unsigned n, AT_LINE) { \
        const unsigned lane = fibers::self->lane; \
        return fibers::shuffle(named(mask), line, value, (source) < 32 ? (source) : lane); \
    }
SHUFFLE(__shfl_sync, n % 32)
SHUFFLE(__shfl_xor_sync, lane ^ n)
SHUFFLE(__shfl_up_sync, lane - n)
SHUFFLE(__shfl_down_sync, lane + n)

inline unsigned __ballot_sync(unsigned mask, int vote, AT_LINE) {
    return fibers::ballot(named(mask), line, vote);
}
inline int __any_sync(unsigned mask, int vote, AT_LINE) { return !!__ballot_sync(mask, vote, line); }
inline int __all_sync(unsigned mask, int vote, AT_LINE) { return !__ballot_sync(mask, !vote, line); }

#define REDUCE(name, combine) \
    template <typename T> T __reduce_##name##_sync(unsigned mask, T value, AT_LINE) { \
        return fibers::fold(named(mask), line, value, fibers::combine<T>); \
    }
REDUCE(add, add) REDUCE(min, least) REDUCE(max, greatest)
REDUCE(and, both) REDUCE(or, either) REDUCE(xor, differ)

#define ATOMIC(name, combine) \
    template <typename T> T atomic##name(T* p, T value) { \
        return fibers::update(p, value, fibers::combine<T>); \
    }
ATOMIC(Add, add) ATOMIC(Min, least) ATOMIC(Max, greatest) ATOMIC(Exch, second)
ATOMIC(And, both) ATOMIC(Or, either) ATOMIC(Xor, differ)

template <typename T> T atomicCAS(T* p, T expected, T desired) {
    return fibers::exchange_if(p, expected, desired);
}

// As in global memory, subnormals that go in or come out are flushed.
inline float atomicAdd(float* p, float value) {
    auto flushed = [](float x) { return fabsf(x) < __FLT_MIN__ ? copysignf(0, x) : x; };
    return fibers::update(p, flushed(flushed(*p) + flushed(value)), fibers::second<float>);
}
