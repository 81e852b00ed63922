// fibers.h declares printf, and the real header would triple the time to compile.
