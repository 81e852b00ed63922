"""Binds functions to arrays in each peer's own type, so that only the work itself is timed."""


def bound(functions, arrays):
    return [lambda function=function: function(*arrays) for function in functions]


def on_torch(functions, arrays):
    import torch

    return bound(functions, [torch.from_numpy(x) for x in arrays])


def on_compiled_torch(functions, arrays):
    import torch

    torch.compiler.reset()
    return on_torch([torch.compile(x, dynamic=False) for x in functions], arrays)


def on_jax(functions, arrays):
    import jax

    waiting = [lambda *xs, f=f: jax.block_until_ready(f(*xs)) for f in map(jax.jit, functions)]
    return bound(waiting, [jax.device_put(x) for x in arrays])
