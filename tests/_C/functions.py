"""One Function of each kind, defined on either pyautograd or PyTorch."""

import functools


@functools.lru_cache(maxsize=4)  # random programs each bring a library of their own
def define_functions(library):
    """The Functions, by name."""
    Function = library.autograd.Function

    class Square(Function):
        """Saves its input."""

        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            ctx.save_for_forward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            (x,) = ctx.saved_tensors
            return 2 * x * grad

        @staticmethod
        def jvp(ctx, tangent):
            (x,) = ctx.saved_tensors
            return 2 * x * tangent

    class Exp(Function):
        """Saves its output, in the setup_context style."""

        @staticmethod
        def forward(x):
            return x.exp()

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(output)
            ctx.save_for_forward(output)

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[0]

        @staticmethod
        def jvp(ctx, tangent):
            return tangent * ctx.saved_tensors[0]

    class Identity(Function):
        """Returns its input, which comes back as a view."""

        @staticmethod
        def forward(ctx, x):
            return x

        @staticmethod
        def backward(ctx, grad):
            return grad

        @staticmethod
        def jvp(ctx, tangent):
            return tangent.view_as(tangent)

    class DoubleInPlace(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return x.mul_(2)

        @staticmethod
        def backward(ctx, grad):
            return 2 * grad

        @staticmethod
        def jvp(ctx, tangent):
            return tangent.mul_(2)

    class TwoScales(Function):
        @staticmethod
        def forward(ctx, x):
            return 2 * x, 3 * x

        @staticmethod
        def backward(ctx, first, second):
            return 2 * first + 3 * second

        @staticmethod
        def jvp(ctx, tangent):
            return 2 * tangent, 3 * tangent

    class Tail(Function):
        """Returns a view that it made itself."""

        @staticmethod
        def forward(ctx, x):
            ctx.shape = x.shape
            return x[1:]

        @staticmethod
        def backward(ctx, grad):
            padded = grad.new_zeros(ctx.shape)
            padded[1:] = grad
            return padded

        @staticmethod
        def jvp(ctx, tangent):
            return tangent[1:]

    class AddInPlace(Function):
        @staticmethod
        def forward(ctx, x, y):
            ctx.mark_dirty(x)
            return x.add_(y)

        @staticmethod
        def backward(ctx, grad):
            return grad, grad

        @staticmethod
        def jvp(ctx, x_tangent, y_tangent):
            return x_tangent.add_(y_tangent)

    defined = Square, Exp, Identity, DoubleInPlace, TwoScales, Tail, AddInPlace
    return {function.__name__: function for function in defined}
