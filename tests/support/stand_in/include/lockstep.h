// AMD's and Apple's lanes run in lockstep: a subgroup function is of the lanes that came the same
// way. These macros make each thread record its way, so they come after all other definitions.
#pragma once
#include "fibers.h"

namespace fibers {

struct Scope {
    Scope();
    ~Scope();
    bool branch(bool is_taken);
    bool turn();
};

}  // namespace fibers

#define if(...) if (fibers::Scope branch_; branch_.branch(__VA_ARGS__))
#define for(...) switch (fibers::Scope loop_; 0) default: for (__VA_ARGS__) if (loop_.turn())
#define while(...) for (; __VA_ARGS__;)
