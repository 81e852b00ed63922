// Runs a kernel on the CPU, with a fiber for each thread. The languages' headers build on this.
#pragma once

typedef __SIZE_TYPE__ size_t;
extern "C" int printf(const char*, ...);

namespace fibers {

typedef unsigned long long Mask;
struct Triple { unsigned x, y, z; };

// A branch or a loop that a thread is inside.
struct Level { unsigned ordinal, turn, children; };

struct Thread {
    unsigned id, lane, subgroup;
    unsigned depth;
    Level path[256];
};

extern Thread* self;
extern Triple block, grid;
extern unsigned threads, warp_size;

// Ends the launch with an error.
[[noreturn]] void fail(const char* format, ...);
void barrier(unsigned line);

// What the lanes brought to a meeting. It lasts until the thread next waits.
struct Meeting {
    Mask lanes;
    alignas(64) unsigned char brought[64][128];

    bool has(unsigned lane) const { return lane < 64 && lanes >> lane & 1; }
    template <typename T> const T& from(unsigned lane) const { return *(const T*)brought[lane]; }
};

// With no lanes named, a meeting is of those that run in lockstep with this one: see lockstep.h.
constexpr Mask LOCKSTEP = 0;
const Meeting& meet(Mask lanes, unsigned line, const void* data, size_t size);

template <typename T> const Meeting& meet(Mask lanes, unsigned line, const T& value) {
    static_assert(sizeof value <= sizeof Meeting::brought[0]);
    return meet(lanes, line, &value, sizeof value);
}

// A matrix op needs every lane.
template <typename T> const Meeting& meet_all(Mask lanes, unsigned line, const T& value) {
    const Meeting& meeting = meet(lanes, line, value);
    if (meeting.lanes != ~0ull >> (64 - warp_size)) fail("line %u needs a whole subgroup", line);
    return meeting;
}

// A lane that does not take part gives rubbish.
template <typename T> T shuffle(Mask lanes, unsigned line, T value, unsigned source) {
    static_assert(sizeof value == 4);
    const Meeting& meeting = meet(lanes, line, value);
    return meeting.has(source) ? meeting.from<T>(source) : __builtin_bit_cast(T, 0x7badbeef);
}

Mask ballot(Mask lanes, unsigned line, bool value);

// Over the lanes below `end` that take part.
template <typename T, typename F>
T fold(Mask lanes, unsigned line, T value, F combine, unsigned end = 64, T if_none = T()) {
    const Meeting& meeting = meet(lanes, line, value);
    T total = if_none;
    for (unsigned lane = 0, count = 0; lane < end; ++lane)
        if (meeting.has(lane))
            total = count++ ? combine(total, meeting.from<T>(lane)) : meeting.from<T>(lane);
    return total;
}

template <typename T> T add(T a, T b) { return a + b; }
template <typename T> T multiply(T a, T b) { return a * b; }
template <typename T> T both(T a, T b) { return a & b; }
template <typename T> T either(T a, T b) { return a | b; }
template <typename T> T differ(T a, T b) { return a ^ b; }
template <typename T> T least(T a, T b) { return a < b ? a : b; }
template <typename T> T greatest(T a, T b) { return a < b ? b : a; }
template <typename T> T second(T, T b) { return b; }

// Fibers change places only where they wait, so any update is atomic.
template <typename T> T update(T* p, T value, T combine(T, T)) {
    const T old = *p;
    *p = combine(old, value);
    return old;
}

template <typename T> T exchange_if(T* p, T expected, T desired) {
    return update(p, *p == expected ? desired : *p, second<T>);
}

_Float16 fused(_Float16 a, _Float16 b, _Float16 c);

}  // namespace fibers
