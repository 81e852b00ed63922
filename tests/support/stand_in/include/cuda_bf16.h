#pragma once

struct __nv_bfloat16 { unsigned short bits; };

inline __nv_bfloat16 __ushort_as_bfloat16(unsigned short a) { return {a}; }
inline unsigned short __bfloat16_as_ushort(__nv_bfloat16 a) { return a.bits; }
