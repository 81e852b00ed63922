// The scheduler behind include/fibers.h. It is built once, and every kernel links to it.
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "include/lockstep.h"
#undef if
#undef for
#undef while

namespace fibers {

Thread* self;
Triple block, grid;
unsigned threads, warp_size;

namespace {

// Room for the largest private buffers that the IR allows.
constexpr size_t STACK_BYTES = 1 << 20;

enum State { MEETING, AT_BARRIER, DONE };

struct Fiber : Thread {
    void* jump[5];
    void* stack;
    bool is_idle;  // Between kernels, so that it can start another.
    State state;
    unsigned line;
    Mask lanes;
    const void* data;
    size_t size;
};

Fiber pool[1024];
void* scheduler[5];
void (*entry)(void**);
void** arguments;
Meeting meeting;
char error[1024];

Fiber& current() { return *static_cast<Fiber*>(self); }

// swapcontext makes a system call, so it only starts a fiber.
[[noreturn, gnu::noinline]] void jump_to(void** target) { __builtin_longjmp(target, 1); }

[[gnu::noinline]] void wait(State state) {
    current().state = state;
    if (!__builtin_setjmp(current().jump)) jump_to(scheduler);
}

void serve() {
    while (true) {
        entry(arguments);
        current().is_idle = true;
        wait(DONE);
    }
}

[[gnu::noinline]] void start_fiber(Fiber& fiber) {
    static ucontext_t context;
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    if (!fiber.stack) fiber.stack = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    getcontext(&context);
    context.uc_stack = {fiber.stack, 0, STACK_BYTES};
    makecontext(&context, serve, 0);
    setcontext(&context);
}

[[gnu::noinline]] void resume(Fiber& fiber, bool is_fresh = false) {
    if (*error) return;
    self = &fiber;
    fiber.is_idle = false;
    if (__builtin_setjmp(scheduler)) return;
    if (is_fresh) start_fiber(fiber);
    jump_to(fiber.jump);
}

// Negative if a is at an earlier point of the kernel than b, and zero if they came the same way.
int compare_ways(const Fiber& a, const Fiber& b) {
    for (unsigned at = 1; at <= a.depth && at <= b.depth; ++at) {
        if (a.path[at].ordinal != b.path[at].ordinal) return a.path[at].ordinal - b.path[at].ordinal;
        if (a.path[at].turn != b.path[at].turn) return a.path[at].turn - b.path[at].turn;
    }
    return b.depth - a.depth;
}

// Lanes of one subgroup whose meeting is complete, if there are any.
Mask ready_lanes(const Fiber* lanes, unsigned count) {
    const Fiber* earliest = nullptr;
    Mask together = 0;
    for (const Fiber* one = lanes; one < lanes + count; ++one) {
        if (one->state != MEETING) continue;
        if (one->lanes == LOCKSTEP) {
            const int order = earliest ? compare_ways(*one, *earliest) : -1;
            if (order < 0) earliest = one, together = 0;
            if (order <= 0) together |= 1ull << one->lane;
            continue;
        }
        Mask here = 0;
        for (const Fiber* other = lanes; other < lanes + count; ++other)
            if (other->state == MEETING && other->lanes == one->lanes && other->line == one->line)
                here |= 1ull << other->lane;
        if (here == one->lanes) return here;
    }
    return together;
}

void run_subgroup(Fiber* lanes, unsigned count) {
    while (!*error && (meeting.lanes = ready_lanes(lanes, count))) {
        for (unsigned lane = 0; lane < count; ++lane)
            if (meeting.has(lane)) memcpy(meeting.brought[lane], lanes[lane].data, lanes[lane].size);
        for (unsigned lane = 0; lane < count; ++lane)
            if (meeting.has(lane)) resume(lanes[lane]);
    }
}

void report_divergence(const Fiber& waiting, const Fiber& other) {
    if (waiting.state == MEETING)
        snprintf(error, sizeof error, "divergence: thread %u waits at line %u for lanes %#llx",
                 waiting.id, waiting.line, waiting.lanes);
    else
        snprintf(error, sizeof error, "divergence: thread %u does not reach the barrier at line %u",
                 other.id, waiting.line);
}

void run_block() {
    for (unsigned id = 0; id < threads; ++id) {
        Fiber& fiber = pool[id];
        fiber.id = id, fiber.lane = id % warp_size, fiber.subgroup = id / warp_size;
        fiber.depth = 0, fiber.path[0] = {};
        resume(fiber, !fiber.is_idle);
    }
    while (!*error) {
        for (unsigned first = 0; first < threads; first += warp_size)
            run_subgroup(pool + first, least(warp_size, threads - first));
        const Fiber* waiting = nullptr;
        for (const Fiber* one = pool; one < pool + threads; ++one)
            if (one->state == MEETING || (one->state == AT_BARRIER && !waiting)) waiting = one;
        if (!waiting || *error) return;
        for (const Fiber* one = pool; one < pool + threads; ++one)
            if (one->state != AT_BARRIER || one->line != waiting->line)
                return report_divergence(*waiting, *one);
        for (unsigned id = 0; id < threads; ++id) resume(pool[id]);
    }
}

}  // namespace

void fail(const char* format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(error, sizeof error, format, values);
    va_end(values);
    jump_to(scheduler);
}

void barrier(unsigned line) {
    current().line = line;
    wait(AT_BARRIER);
}

const Meeting& meet(Mask lanes, unsigned line, const void* data, size_t size) {
    Fiber& fiber = current();
    if (lanes != LOCKSTEP && !(lanes >> fiber.lane & 1))
        fail("lane %u is not in its own mask, %#llx, at line %u", fiber.lane, lanes, line);
    fiber.lanes = lanes, fiber.line = line, fiber.data = data, fiber.size = size;
    wait(MEETING);
    return meeting;
}

Mask ballot(Mask lanes, unsigned line, bool value) {
    const Meeting& votes = meet(lanes, line, value);
    Mask mask = 0;
    for (unsigned lane = 0; lane < warp_size; ++lane)
        if (votes.has(lane) && votes.from<bool>(lane)) mask |= 1ull << lane;
    return mask;
}

// A long double holds the sum exactly enough that only the last rounding counts.
_Float16 fused(_Float16 a, _Float16 b, _Float16 c) { return (_Float16)fmal(a, b, c); }

Scope::Scope() {
    const unsigned ordinal = ++self->path[self->depth].children;
    self->path[++self->depth] = {ordinal, 0, 0};
}
Scope::~Scope() { --self->depth; }
bool Scope::branch(bool is_taken) {
    self->path[self->depth].turn = !is_taken;
    return is_taken;
}
bool Scope::turn() {
    ++self->path[self->depth].turn;
    self->path[self->depth].children = 0;
    return true;
}

// Returns what went wrong, or an empty string.
extern "C" const char* launch(void (*kernel)(void**), void** values, const unsigned* sizes) {
    entry = kernel, arguments = values, *error = 0;
    grid = {sizes[0], sizes[1], sizes[2]}, threads = sizes[3], warp_size = sizes[4];
    for (block.z = 0; block.z < grid.z; ++block.z)
        for (block.y = 0; block.y < grid.y; ++block.y)
            for (block.x = 0; block.x < grid.x && !*error; ++block.x) run_block();
    fflush(stdout);
    return error;
}

// Kernels are built with -fsanitize, and these stand for its library, which would end the process.
struct Place { const char* file; unsigned line; };
#define REPORT(check, what) \
    extern "C" void __ubsan_handle_##check##_abort(Place* at) { \
        fail("undefined behaviour at line %u: %s", at->line, what); \
    }
REPORT(add_overflow, "a signed sum overflows")
REPORT(sub_overflow, "a signed difference overflows")
REPORT(mul_overflow, "a signed product overflows")
REPORT(negate_overflow, "a signed negation overflows")
REPORT(divrem_overflow, "a division by zero, or one that overflows")
REPORT(shift_out_of_bounds, "a shift is out of range")
REPORT(float_cast_overflow, "a float does not fit in an integer")
REPORT(out_of_bounds, "an index is outside its array")
REPORT(type_mismatch_v1, "an access is not aligned")

}  // namespace fibers
