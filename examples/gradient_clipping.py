"""Tame an exploding gradient with hooks.

In the chaotic Lorenz system a gradient grows exponentially as it flows back in time. A hook on the
state clips it at every step, before it can compound; clipping `.grad` afterwards comes too late.
"""

import pyautograd as torch


def clip_norm(limit):
    """A hook that scales a gradient down to a norm of at most `limit`, keeping its direction."""
    return lambda grad: grad * (limit / grad.norm().clamp_min(limit))


def gradient_of_final_height(hook=None, steps=5000, step=0.01):
    start = torch.ones(3, requires_grad=True)
    state = start
    for _ in range(steps):
        if hook is not None:
            state.register_hook(hook)
        x, y, z = state
        state = state + step * torch.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])
    state[2].backward()
    return start.grad


def main():
    print("without hooks:", gradient_of_final_height().tolist())
    print("with hooks:   ", gradient_of_final_height(clip_norm(1.0)).tolist())


if __name__ == "__main__":
    main()
