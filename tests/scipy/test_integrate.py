"""Programs that call `integrate`, against closed forms or differences of SciPy's own results."""

import math
import subprocess
import sys

import numpy
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.sparse
from numpy.testing import assert_allclose

import pyautograd as pa
import pyautograd.numpy as np
from pyautograd.derivatives import grad, hessian, jacobian, jvp, stop_gradient, value_and_grad
from pyautograd.scipy import integrate, interpolate, stats
from pyautograd.scipy.integrate import _flow, odeint, quad, quad_vec, solve_ivp

TIGHT = {"rtol": 1e-9, "atol": 1e-11}
METHODS = ["RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA"]


def central(function, x, step=1e-5):
    shifts = step * numpy.eye(len(x))
    ends = [numpy.asarray(function(x + h)) - numpy.asarray(function(x - h)) for h in shifts]
    return numpy.moveaxis(ends, 0, -1) / (2 * step)


def end_of(slope, y0=(1.0,), span=(0, 2), **options):
    return solve_ivp(slope, span, y0, **(TIGHT | options)).y[0, -1]


@pytest.mark.parametrize("method", METHODS)
def test_every_method(method):
    def final(k):
        return end_of(lambda t, y: -k * y, method=method, rtol=1e-7)

    assert_allclose(value_and_grad(final)(0.7), math.exp(-1.4) * numpy.array([1, -2]), rtol=2e-5)
    assert_allclose(hessian(final)(0.7), 4 * math.exp(-1.4), rtol=2e-5)


@pytest.mark.parametrize("method", ["Radau", "BDF", "LSODA"])
def test_stiff_kinetics(method):
    def products(solve, log_k, exp, **options):
        a, b, c = exp(log_k)

        def slope(t, y):
            slow, back, fast = a * y[0], c * y[1] * y[2], b * y[1] ** 2
            return back - slow, slow - back - fast, fast

        return solve(slope, (0, 100), [1, 0, 0], t_eval=[1, 100], **options).y

    x = numpy.log([0.04, 3e7, 1e4])
    found = jacobian(products, 1)(solve_ivp, x, np.exp, method=method, rtol=1e-6, atol=1e-11)
    exact = {"method": "LSODA", "rtol": 1e-12, "atol": 1e-16}
    expected = central(
        lambda x: products(scipy.integrate.solve_ivp, x, numpy.exp, **exact), x, 1e-3
    )
    assert_allclose(found, expected, rtol=2e-4, atol=1e-10)


class Epidemic:
    def __init__(self, contact, recovery, lockdown):
        self.rates = {"contact": contact, "recovery": recovery}
        self.lockdown = lockdown

    def __call__(self, t, y):
        s, i, _ = y
        contact = self.rates["contact"] * (self.lockdown if t > 10 else 1)
        return np.array([-contact * s * i, (contact * s - self.rates["recovery"]) * i, i / 10])


def test_attributes_and_a_value_on_a_later_branch():
    def infected(x):
        return solve_ivp(Epidemic(*x), (0, 30), [0.99, 0.01, 0], rtol=1e-11, atol=1e-13).y[1, -1]

    x = numpy.array([0.5, 0.1, 0.4])
    assert_allclose(grad(infected)(x), central(infected, x), rtol=1e-4)


def test_a_global_and_tensors():
    global RATE
    RATE = pa.tensor(0.5, dtype=pa.float64, requires_grad=True)
    final = end_of(lambda t, y: -RATE * y)
    final.backward()
    assert_allclose(RATE.grad, -2 * math.exp(-1))


def test_a_value_that_only_decides_a_branch():
    for slope in (
        lambda stop: lambda t, y: -y if t < stop else 0 * y,
        lambda stop: lambda t, y: np.where(t < stop, -y, 0),
    ):
        final = lambda stop, slope=slope: end_of(slope(stop))
        assert_allclose(grad(final)(1.0), -math.exp(-1), rtol=1e-6)
        assert_allclose(hessian(final)(1.0), math.exp(-1), rtol=1e-6)


def test_the_curvature_across_a_kink():
    def final(level):  # y falls at unit speed to `level`, and then in proportion
        return end_of(lambda t, y: [-np.minimum(y[0] / level, 1)])

    def exact(level):
        return level * np.exp(-(1 + level) / level)

    assert_allclose(hessian(final)(0.6), hessian(exact)(0.6), rtol=1e-5)


def test_a_bouncing_ball():
    def floor(t, y):
        return y[0]

    floor.terminal, floor.direction = True, -1

    def third_landing(x):
        height, gravity, bounce = x
        t, y = 0.0, [height, 0.0]
        for _ in range(3):
            flight = solve_ivp(lambda t, y: (y[1], -gravity), (t, 50), y, events=floor, **TIGHT)
            t, y = flight.t[-1], [0.0, -bounce * flight.y_events[0][0][1]]
        return t

    def exact(x):
        return np.sqrt(2 * x[0] / x[1]) * (1 + 2 * x[2] + 2 * x[2] ** 2)

    x = numpy.array([10, 9.81, 0.8])
    assert_allclose(grad(third_landing)(x), grad(exact)(x), rtol=1e-7)
    assert_allclose(hessian(third_landing)(x), hessian(exact)(x), rtol=1e-6)


def test_a_loop_variable_and_a_time_that_math_reads():
    def total(rates):
        result = 0
        for k in rates:
            result += end_of(lambda t, y: -k * math.cos(t) * y, span=(0, 1), rtol=1e-6)  # noqa: B023
        return result

    rates = numpy.array([0.3, 0.9])
    assert_allclose(grad(total)(rates), -math.sin(1) * numpy.exp(-rates * math.sin(1)), rtol=1e-5)


def test_forcing_by_one_of_scipys_interpolants():
    forcing = scipy.interpolate.CubicSpline([0, 1, 2, 3], [0, 1, 4, 9])
    assert_allclose(grad(lambda k: end_of(lambda t, y: [k * forcing(t)]))(0.5), 8 / 3)


def test_a_work_array_that_is_reused():
    slope = np.zeros(2)

    def final(k):
        def fill(t, y):
            slope[0], slope[1] = y[1], k
            return slope

        return end_of(fill, [0.0, 0.0])

    assert_allclose([grad(final)(0.5), grad(final)(0.7)], 2)


def test_a_gradient_inside_the_right_hand_side():
    def final(k):
        force = grad(lambda q: -k * q**2 / 2)
        return end_of(lambda t, y: [y[1], force(y[0])], [1.0, 0.0])

    assert_allclose(grad(final)(1.0), -math.sin(2), rtol=1e-7)


@pytest.mark.parametrize("method", ["RK45", "BDF", "LSODA"])
def test_the_adjoint_of_many_parameters(method, monkeypatch):
    monkeypatch.setattr(_flow, "_STEPS_PER_CHECKPOINT", 7)
    times, rates = numpy.array([0, 0.4, 1.0]), numpy.linspace(0.1, 2, 60)

    def solved(k):
        y = solve_ivp(lambda t, y: -k * y, (0, 1), k, method, times, rtol=1e-8, atol=1e-10).y
        return np.sum(y**2)

    def exact(k):
        return np.sum((k[:, None] * np.exp(-k[:, None] * times)) ** 2)

    assert_allclose(grad(solved)(rates), grad(exact)(rates), rtol=1e-5)
    direction = (numpy.cos(rates),)
    for derivative in (
        lambda f: jvp(f, (rates,), direction)[1],
        lambda f: jvp(grad(f), (rates,), direction)[1],
        lambda f: grad(lambda k: grad(f)(k) @ direction[0])(rates),
    ):
        assert_allclose(derivative(solved), derivative(exact), rtol=1e-5, atol=1e-6)


def test_a_network_as_the_right_hand_side():
    pa.manual_seed(0)
    net = pa.nn.Sequential(pa.nn.Linear(2, 12), pa.nn.Tanh(), pa.nn.Linear(12, 2)).double()
    start = pa.tensor([1.0, 0.0], dtype=pa.float64)
    end_of(lambda t, y: net(y), start).backward()
    with pa.no_grad():
        ends = []
        for step in (1e-4, -2e-4):
            net[0].weight[3, 1] += step
            ends.append(end_of(lambda t, y: net(y), start).item())
    assert_allclose(net[0].weight.grad[3, 1], (ends[0] - ends[1]) / 2e-4, rtol=1e-4)


def test_backward_in_time_and_vectorized():
    def final(k):
        return end_of(lambda t, y: -k * y[:, :], span=(2, 0), vectorized=True, method="Radau")

    assert_allclose(grad(final)(0.5), 2 * math.e, rtol=1e-7)


def test_the_dense_output_of_a_constant_problem_has_a_slope():
    solution = solve_ivp(lambda t, y: -y, (0, 2), [1.0], dense_output=True, **TIGHT).sol
    assert_allclose(grad(lambda t: solution(t)[0])(1.0), -1 / math.e, rtol=1e-7)


def test_compile_follows_the_number_of_steps_and_new_data():
    def final(k, data):
        return end_of(lambda t, y: -k * y * data[0] if t > 1 else 0 * y)

    compiled = grad(final, compile=True)
    for k, scale in [(0.5, 1.0), (0.5, 1.0), (0.5, 1.0001), (2.0, 1.0), (0.5, 3.0)]:
        assert_allclose(compiled(k, numpy.array([scale])), -scale * math.exp(-k * scale), rtol=1e-5)


def test_compile_sees_what_the_right_hand_side_reads_change():
    scale, weights = 1.0, numpy.ones(1)

    def final(k):
        return end_of(lambda t, y: -k * scale * weights * y, t_eval=[2])

    compiled = grad(final, compile=True)
    for scale, weights[0] in [(1.0, 1), (1.0, 1), (2.0, 1), (2.0, 0.25)]:
        rate = scale * weights[0]
        assert_allclose(compiled(0.5), -2 * rate * math.exp(-rate), rtol=1e-6)


def test_a_failed_solve_has_no_gradient():
    def blows_up(k):
        result = solve_ivp(lambda t, y: k * y**2, (0, 2), [1.0])
        assert not result.success
        return result.y[0, 1]

    with pytest.raises(RuntimeError, match="failed, so it has no derivative"):
        grad(blows_up)(1.0)
    with pytest.warns(scipy.integrate.ODEintWarning), pytest.raises(RuntimeError, match="failed"):
        grad(lambda k: odeint(lambda y, t: -k * y, 1.0, [0, 9], mxstep=3)[0, 0])(1.0)
    with pytest.warns(scipy.integrate.IntegrationWarning):
        with pytest.raises(RuntimeError, match="failed"):
            grad(lambda k: quad(lambda x: k / x, 0, 1)[0])(1.0)


def test_what_cannot_be_differentiated_is_refused():
    with pytest.raises(TypeError, match="complex values"):
        grad(lambda k: end_of(lambda t, y: -k * y, [1j]).imag)(1.0)
    with pytest.raises(TypeError, match="wvar"):
        grad(lambda k: quad(np.exp, 0, 1, weight="cos", wvar=k)[0])(1.0)
    with pytest.raises(TypeError, match="float"):
        grad(lambda k: end_of(lambda t, y: [-k * math.sin(y[0])]))(1.0)
    noise = numpy.random.default_rng(0)
    with pytest.raises(RuntimeError, match="two results"):
        grad(lambda k: end_of(lambda t, y: -k * y * noise.uniform()))(1.0)


def test_a_solution_that_slides_or_starts_at_nan_has_no_gradient():
    with pytest.raises(RuntimeError, match="slides"):
        grad(lambda k: end_of(lambda t, y: -k * np.sign(y), rtol=1e-3, atol=1e-3))(0.8)
    with pytest.raises(RuntimeError, match="NaN at the start"):
        grad(lambda k: end_of(lambda t, y: k * y * math.nan))(1.0)


def test_a_tank_that_runs_empty():
    def drained(x):
        def slope(t, y):
            return [-x[0], x[1]] if y[0] > 0 else [0, 0]

        return solve_ivp(slope, (0, 2), [1, 0], **TIGHT).y[1, -1]

    assert_allclose(grad(drained)(numpy.array([0.8, 3])), [-3 / 0.64, 1 / 0.8], rtol=1e-6)


@pytest.mark.parametrize("method", ["RK45", "Radau"])
def test_a_function_with_only_a_backward(method):
    class Square(pa.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, gradient):
            return 2 * gradient * ctx.saved_tensors[0]

    def final(k):
        return end_of(lambda t, y: -k * Square.apply(y), method=method, rtol=1e-6, atol=1e-8)

    assert_allclose(grad(final)(0.5), -0.5, rtol=1e-4)


def test_a_copy_of_the_state_as_the_result():
    def final(k):
        def slope(t, y):
            result = y.copy()
            result[0] = -k * y[0]
            return result

        return end_of(slope)

    assert_allclose(grad(final)(0.5), -2 / math.e)


@pytest.mark.parametrize("rate", [1.0, numpy.ones(301)], ids=["few", "many"])
@pytest.mark.parametrize(
    "options",
    [
        {"method": "BDF"},
        {"method": "BDF", "jac_sparsity": scipy.sparse.diags([1.0] * 3, [-1, 0, 1], (301, 301))},
        {"method": "LSODA", "lband": 1, "uband": 1},
    ],
)
def test_diffusion_on_a_grid(options, rate):
    def middle(k):
        def slope(t, u):
            return k * np.diff(np.concatenate([[0], u, [0]]), 2) * (302 / math.pi) ** 2

        start = numpy.sin(numpy.linspace(0, math.pi, 303)[1:-1])
        return solve_ivp(slope, (0, 1), start, rtol=1e-5, atol=1e-8, **options).y[150, -1]

    assert_allclose(numpy.sum(grad(middle)(rate)), -1 / math.e, rtol=1e-3)


def test_a_plain_solve_is_scipys():
    arguments = (lambda t, y: numpy.array([-math.sin(y[0].real) * 1j]), (0, 1), [1 + 0j], "BDF")
    ours, theirs = solve_ivp(*arguments), scipy.integrate.solve_ivp(*arguments)
    assert ours.nfev == theirs.nfev
    assert numpy.array_equal(ours.y, theirs.y)


def test_a_marginal_likelihood():
    data = [0.3, -1.2, 2.5]

    def density(x, mean, sd):
        return np.exp(-(((x - mean) / sd) ** 2) / 2) / (sd * math.sqrt(2 * math.pi))

    def marginal(theta):
        def joint(u, y):
            return density(y, u, 1) * density(u, *theta)

        return sum(np.log(quad(joint, -np.inf, np.inf, args=(y,))[0]) for y in data)

    def exact(theta):
        return np.log(density(np.array(data), theta[0], np.sqrt(1 + theta[1] ** 2))).sum()

    theta = numpy.array([0.2, 1.5])
    assert_allclose(grad(marginal)(theta), grad(exact)(theta), rtol=1e-7)
    assert_allclose(hessian(marginal)(theta), hessian(exact)(theta), rtol=1e-7)


def test_integrals_of_every_kind():
    def nested(k):
        return quad(lambda x: quad(lambda y: k * k * x * y, 0, x)[0], 0, 1)[0]

    assert_allclose(grad(nested)(3.0), 6 / 8)
    assert_allclose(grad(lambda k: quad(lambda x: k * math.exp(-x), 0, k)[0])(1.0), 1)
    assert_allclose(grad(lambda k: quad(lambda x: x if x < k else 0, 0, 1)[0])(0.3), 0.3)
    assert_allclose(hessian(lambda k: quad(lambda x: abs(x - k), 0, 1)[0])(0.3), 2)
    assert_allclose(grad(lambda k: quad(lambda x: x**k, 0, 1)[0])(-0.5), -4)
    assert_allclose(grad(lambda k: quad(lambda x: np.sin(k * x), -1, 1)[0])(2.0), 0, atol=1e-14)
    rates = numpy.linspace(1, 2, 80)
    found = grad(lambda k: quad_vec(lambda x: np.exp(-k * x), 0, np.inf)[0].sum())(rates)
    assert_allclose(found, -1 / rates**2)


def test_a_closed_over_value_is_assigned_as_it_is_in_every_mode():
    def final(rate):
        def slope(y, t):
            dy = np.zeros(2)
            dy[0] = rate
            dy[1:] = y[0]
            return dy

        return integrate.odeint(slope, [0.0, 0.0], [0.0, 2.0])[-1, 1]

    assert_allclose(jvp(final, (1.5,), (1.0,))[1], 2, 1e-6)
    rates = pa.tensor([1.0, 3.0], dtype=pa.float64)
    assert_allclose(pa.func.vmap(final)(rates), [2, 6], 1e-6)
    assert_allclose(pa.func.grad(final)(rates[0]), 2, 1e-6)


def test_an_integrand_may_have_an_infinite_slope_at_a_moving_limit():
    def disc(radius):
        return 2 * integrate.quad(lambda x: np.sqrt(radius**2 - x**2), -radius, radius)[0]

    for slope in (grad(disc), grad(disc, compile=True), lambda r: jvp(disc, (r,), (1.0,))[1]):
        for radius in (1.0, 2.0):
            assert_allclose(slope(radius), 2 * np.pi * radius, 1e-7)


def test_simpson_with_a_repeated_point_has_scipys_value_and_no_derivative():
    x, y = [0, 0.5, 0.5, 1, 2], np.arange(5.0)
    assert_allclose(integrate.simpson(y, x=x), scipy.integrate.simpson(y.tolist(), x=x))
    with pytest.raises(TypeError, match="repeated x"):
        grad(lambda y: integrate.simpson(y, x=x))(y)


def test_importing_starts_no_thread():
    program = "import threading; del threading.Thread.start; import pyautograd.scipy.integrate"
    subprocess.run([sys.executable, "-c", program], check=True)


KNOTS, LEVELS = [0, 0.3, 1, 3], [1.0, 2, 4, 0]
STEPS = {
    "previous": interpolate.interp1d(KNOTS, LEVELS, "previous"),
    "spline": interpolate.make_interp_spline(KNOTS, LEVELS, k=0),
    "ppoly": interpolate.PPoly([[1.0, 3]], [0, 1, 2]),
    "int": lambda u: LEVELS[int(u)],
    "astype": lambda u: np.array(LEVELS)[u.astype(int)],
    "floor": lambda u: LEVELS[math.floor(u)],
    "round": lambda u: round(u + 0.3),
    "digitize": lambda u: np.digitize(u, KNOTS) - 2 * np.digitize(u, KNOTS[::-1], True),
    "arctan2": lambda u: np.arctan2(u - 1, -1),
    "arctan": lambda u: np.arctan(1 / (u - 1.01)),
    "angle": lambda u: np.angle(-1 + 1j * (u - 1)),
    "sqrt": lambda u: np.sqrt(-1 + 1j * (u - 1)).imag,
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_a_lag_moves_the_jumps_of_an_input(step):
    expected = float(step(np.float64(1.43))) - float(step(np.float64(0.43)))
    for total in (
        lambda lag: quad(lambda t: step(t + lag), 0, 1, limit=200)[0],
        lambda lag: solve_ivp(lambda t, y: [step(t + lag)], (0, 1), [0.0], **TIGHT).y[0, -1],
    ):
        assert_allclose(grad(total)(0.43), expected, 1e-5)


@pytest.mark.parametrize(
    "table", [interpolate.interp1d(KNOTS, LEVELS), lambda u: np.interp(u, KNOTS, LEVELS)]
)
def test_a_lag_moves_the_kinks_of_a_table(table):
    curvature = hessian(lambda lag: quad(lambda t: table(t + lag), 0, 1)[0])(0.43)
    assert_allclose(curvature, -2 - 2 / 0.7)


def test_a_jump_at_a_stopped_gradient_stays():
    assert_allclose(grad(lambda p: quad(lambda t: p * (t < stop_gradient(p)), 0, 1)[0])(0.4), 0.4)


def check_every_mode(function, x, gradient):
    """Against a closed form, and its differences for the Hessian."""
    compiled, x = grad(function, compile=True), numpy.array(x)
    for point in (x, 1.1 * x):
        assert_allclose(compiled(point), gradient(point), 1e-6)
    assert_allclose(grad(function)(x), gradient(x), 1e-6)
    assert_allclose(jvp(function, (x,), (1 + x,))[1], gradient(x) @ (1 + x), 1e-6)
    assert_allclose(hessian(function)(x), central(gradient, x), atol=1e-5)


def test_a_limit_at_a_jump_or_a_kink_moves_at_the_inner_height():
    def halves(p):
        def height(t):
            return p[1] * (t < p[0]) + abs(t - p[0])

        return quad(height, 0, p[0])[0] - 2 * quad(height, 1, p[0])[0]

    check_every_mode(halves, [0.5, 0.3], lambda p: numpy.array([p[1] + 3 * p[0] - 2, p[0]]))


def test_phases_that_end_where_the_right_hand_side_jumps():
    def infusion(p):
        def slope(t, y):
            return p[1] * (t <= p[0]) + 2 * (t > p[0]) + 0 * y

        first = odeint(slope, [0.0], [0, p[0]], tfirst=True, **TIGHT)[-1]
        return end_of(slope, first, (p[0], 2), t_eval=[2])

    check_every_mode(infusion, [0.5, 0.3], lambda p: numpy.array([p[1] - 2, p[0]]))


@pytest.mark.parametrize("terminal", [False, True])
def test_an_event_where_the_right_hand_side_jumps(terminal):
    def time_to_fill(p):
        def full(t, y):
            return y[0] - p[0]

        def slope(t, y):
            return [p[1] if y[0] < p[0] else 3.0]

        full.terminal = terminal
        return solve_ivp(slope, (0, 3), [0.0], t_eval=[], events=full, **TIGHT).t_events[0][0]

    check_every_mode(time_to_fill, [0.5, 0.8], lambda p: numpy.array([1, -p[0] / p[1]]) / p[1])


def test_a_work_array_keeps_the_derivative_of_its_boundary_value():
    def final(p):
        padded = np.zeros(2)
        padded[0] = p[0]

        def slope(t, y):
            padded[1:] = y
            return -p[1] * np.diff(padded)

        return end_of(slope, [0.0], (0, 1), t_eval=[1]) + padded[0]

    check_every_mode(
        final, [0.5, 0.8], lambda p: numpy.array([2, 0]) + numpy.exp(-p[1]) * numpy.r_[-1, p[0]]
    )


def test_a_function_that_keeps_state_is_refused():
    def latched(k):
        rate = [1.0]

        def slope(t, y):
            if y[0] > 0.5:
                rate[0] = 2.0
            return [np.cos(t), rate[0]]

        return end_of(slope, [0.0, k], (0, 4))

    def carried(k):
        last = [0.0]

        def slope(t, y):
            last[0] = (last[0] - k * y) / 2
            return last[0]

        return end_of(slope, [k])

    for function in (latched, carried):
        with pytest.raises(RuntimeError, match="keep state"):
            grad(function)(1.0)


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_tail_that_overflows_has_no_slope():
    def occupied(p):
        return quad(lambda e: p[1] / (1 + np.exp(e / p[0])), 0, np.inf)[0]

    check_every_mode(occupied, [0.5, 2.0], lambda p: math.log(2) * p[::-1])


def test_scipys_own_integrators_refuse_a_threshold_that_is_differentiated():
    with pytest.raises(TypeError, match="expect has no derivative"):
        grad(lambda k: k + stats.norm.expect(lambda x: 1.0 * (x > k)))(1.0)
    with pytest.raises(TypeError, match="nquad has no derivative"):
        grad(lambda k: k + integrate.nquad(lambda x: 1.0 * (x < k), [[0, 2]])[0])(1.0)
    force = grad(lambda x: x * x if x > 0 else -x)
    assert_allclose(integrate.nquad(force, [[0, 2]])[0], 4)


def integral_by_quad(height):
    return quad(height, 0, 3)[0]


def integral_by_ode(height):
    return end_of(lambda t, y: [height(t)], [0.0], (0, 3), t_eval=[3])


@pytest.mark.parametrize("integral", [integral_by_quad, integral_by_ode])
def test_jumps_that_coincide_each_have_their_own_height(integral):
    def total(lags):
        return integral(lambda t: t * (np.sum((t > lags) * [1, 2]) + 4 * (t > 1.5)))

    check_every_mode(total, [1.5, 1.5], lambda lags: -lags * [1, 2])
    batch = pa.tensor([[0.75, 0.75], [1.5, 1.5]], dtype=pa.float64)
    slopes = pa.func.vmap(pa.func.grad(lambda lags: total(np.asarray(lags))))(batch)
    assert_allclose(slopes, -batch.numpy() * [1, 2], 1e-6)


def test_a_moving_jump_that_lies_on_a_fixed_one():
    assert_allclose(grad(lambda k: integral_by_ode(lambda t: 1 * (t > k) + 2 * (t > 1)))(1.0), -1)


def test_states_that_cross_a_threshold_together():
    def final(rates):
        ends = solve_ivp(lambda t, y: rates * (1 + (y > 0.5)), (0, 2), [0, 0], t_eval=[2], **TIGHT)
        return ends.y[:, 0] @ [1, 3]

    assert_allclose(grad(final)(numpy.ones(2)), [4, 12], 1e-6)


def test_a_pulse_that_is_written_with_isclose():
    found = grad(lambda k: quad(lambda t: t * np.isclose(t, k, 0, 0.25), 0, 2)[0])(1.0)
    assert_allclose(found, 0.5)


@pytest.mark.parametrize("step", [lambda x, k: 1.0 * (x < k), lambda x, k: 1 if x < k else 0])
def test_an_inner_integrand_that_jumps_in_the_outer_variable(step):
    found = grad(lambda k: integrate.dblquad(lambda y, x: x * y * step(x, k), 0, 2, 0, 1)[0])(1.5)
    assert_allclose(found, 0.75)


def test_a_work_array_under_two_names_is_refused():
    def final(k):
        padded = np.ones(3) * k
        inner = padded[1:2]

        def slope(t, y):
            inner[:] = y
            return np.diff(padded, 2)

        return end_of(slope, [k])

    for slope in (grad(final), lambda k: jvp(final, (k,), (1.0,))):
        with pytest.raises(NotImplementedError, match="view inside"):
            slope(1.0)


@pytest.mark.parametrize("integral", [integral_by_quad, integral_by_ode])
def test_a_moving_jump_needs_a_time_that_is_not_a_float(integral):
    with pytest.raises(RuntimeError, match="plain float"):
        grad(lambda k: integral(lambda t: math.cos(t) * (t > k)))(1.5)
