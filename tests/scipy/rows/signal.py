import numpy as np

from tests.scipy.harness import Row

X = np.cos(np.arange(30.0) ** 2)
IMAGE, TAPS = X[:20].reshape(4, 5), X[20:26].reshape(2, 3)
B, A = [0.5, -0.2, 0.3, 0.1], [1.5, -0.6, 0.2]
SOS = np.array([[0.3, 0.5, 0.2, 1, -0.4, 0.1], [1, -0.3, 0.6, 1, 0.2, 0.3]])
FREE = np.array([1, 1, 1, 0, 1, 1])
MODES = ("full", "same", "valid")


def row(name, *inputs, label="", without=(), **options):
    label = "-".join([label, *map(str, options.values())])
    return Row(
        f"signal.{name}", lambda f, *x: f(*x, **options), *inputs, label=label, without=without
    )


def sections(sos):
    return (sos - SOS) * FREE + SOS


ROWS = [
    *[
        row(name, *pair, label=label, mode=mode)
        for name in ("convolve", "correlate", "fftconvolve")
        for mode in MODES
        for label, pair in [("short-first", (X[:3], X[3:11] + 1j * X[:8])), ("2d", (IMAGE, TAPS))]
    ],
    row("convolve", X[:24].reshape(2, 3, 4), TAPS[None], mode="same", method="direct"),
    row("correlate", X, X[:4], mode="same", method="fft"),
    *[row("fftconvolve", IMAGE, TAPS[:1], mode=mode, axes=1) for mode in MODES],
    row("fftconvolve", IMAGE[:, :1], TAPS, mode="same", axes=0),
    row("oaconvolve", X, X[:3], mode="valid"),
    *[
        row(name, IMAGE, TAPS, mode=mode, boundary=boundary)
        for name in ("convolve2d", "correlate2d")
        for mode, boundary in [*zip(MODES, ("wrap", "symm", "fill"), strict=True), ("same", "fill")]
    ],
    Row("signal.convolve2d", lambda f, x, c: f(x, TAPS, fillvalue=c), IMAGE, 0.4, label="fill"),
    row("lfilter", B, A, X),
    row("lfilter", B, 2.0, IMAGE, axis=0),
    row("lfilter", np.multiply(B, 1 - 1j), np.add(A, 0.2j), X[:6], label="complex"),
    *[
        Row(
            "signal.lfilter",
            lambda f, b, a, x, zi: f(b, a, x, 0, zi),
            *(B, A, IMAGE[:n], IMAGE[:3, :width]),
            label=f"state-{n}",
        )
        for n, width in [(4, 5), (2, 1)]
    ],
    row("lfilter_zi", B, A),
    *[row("filtfilt", B, A, X, padtype=how) for how in ("odd", "even", "constant", None)],
    row("filtfilt", B, A, IMAGE, axis=0, padlen=2),
    Row("signal.sosfilt", lambda f, sos, x: f(sections(sos), x), SOS, X),
    Row(
        "signal.sosfilt",
        lambda f, sos, x, zi: f(sections(sos), x, 0, zi),
        *(SOS, IMAGE, IMAGE.reshape(2, 2, 5)),
        label="state",
    ),
    Row("signal.sosfilt_zi", lambda f, sos: f(sections(sos)), SOS),
    Row("signal.sosfiltfilt", lambda f, sos, x: f(sections(sos), x, padlen=4), SOS, X),
    Row("signal.sosfiltfilt", lambda f, x: f(SOS * [1, 1, 0, 1, 1, 0], x), X, label="padlen"),
]
ROWS += [
    *[
        row("savgol_filter", X[:8], window_length=5, polyorder=2, mode=mode)
        for mode in ("interp", "mirror", "nearest", "wrap", "constant")
    ],
    Row("signal.savgol_filter", lambda f, x, step: f(x, 3, 2, 1, step, 0), IMAGE, 0.4),
    row("detrend", IMAGE, axis=0),
    row("detrend", IMAGE, type="constant"),
    row("hilbert", IMAGE, axis=0),
    row("hilbert", X[:5], N=7),
]
