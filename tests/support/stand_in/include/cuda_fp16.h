#pragma once
#include "fibers.h"

// It has no operators, so that any use of the ones that CUDA may switch off is an error.
struct __half { _Float16 value; };

inline float __half2float(__half a) { return a.value; }
inline __half __float2half_rn(float a) { return {(_Float16)a}; }
inline __half __ushort_as_half(unsigned short a) { return __builtin_bit_cast(__half, a); }
inline unsigned short __half_as_ushort(__half a) { return __builtin_bit_cast(unsigned short, a); }
inline __half __hfma(__half a, __half b, __half c) {
    return {fibers::fused(a.value, b.value, c.value)};
}
