"""The dtypes that each operator takes. A row that differs from its operator says `takes=`."""

DTYPES = (
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)
ANY = frozenset(DTYPES)
BOOL, HALF, COMPLEX = {"bool"}, {"float16"}, {"complex64", "complex128"}
FLOATING = frozenset({"float16", "float32", "float64"})
INEXACT = FLOATING | COMPLEX
INTEGRAL = ANY - INEXACT
NUMERIC = ANY - BOOL
REAL = ANY - COMPLEX
REAL_NUMERIC = REAL - BOOL
FACTORED = INEXACT - HALF

_NAMES = {
    ANY: """
        fft.fftfreq fft.fftshift fft.ifftshift fft.rfftfreq linalg.diagonal nn.functional.dropout
        nn.functional.one_hot nn.functional.pad nn.functional.sigmoid nn.functional.tanh
    """,
    REAL: """
        __mod__ amax amin aminmax arctan2 argmax argmin argsort atan2 bucketize clamp clamp_max
        clamp_min clip copysign cummax cummin deg2rad digamma erf erfc erfinv fmax fmin ge greater
        greater_equal gt isin isneginf isposinf kthvalue le less less_equal lgamma logit lt max
        maximum median min minimum msort nanmedian polygamma rad2deg randint_like random_
        geometric_ searchsorted sign signbit sort topk unique unique_consecutive xlogy
    """,
    NUMERIC: """
        __abs__ __neg__ abs absolute addbmm addcmul addmm addmv baddbmm bmm corrcoef cov cross
        cumulative_trapezoid dot einsum inner matrix_power mm mv neg negative positive pow rsub sub
        subtract tensordot trapezoid trapz vdot linalg.cross linalg.matmul linalg.matrix_power
        linalg.multi_dot nn.functional.linear
    """,
    FACTORED: """
        cholesky_inverse cholesky_solve det inverse logdet pinverse slogdet
    """,
    INEXACT: """
        addcdiv dist lerp logaddexp logcumsumexp matrix_exp mean nanmean norm normal normal_
        rand_like randn_like std uniform_ var linalg.matrix_norm linalg.norm linalg.vecdot
        linalg.vector_norm nn.functional.normalize
    """,
    FLOATING: """
        cdist exponential_ frac hypot log_softmax logaddexp2 multinomial quantile softmax
        binomial cauchy_ log_normal_ poisson
    """,
    REAL_NUMERIC: """
        ceil fix floor floor_divide fmod relu remainder round trunc nn.functional.relu
        nn.functional.relu_ mvlgamma
    """,
    ANY - HALF: """
        linalg.eigh
    """,
    REAL - HALF: """
        fft.ihfft fft.rfft fft.rfft2 fft.rfftn
    """,
    FLOATING - HALF: """
        complex polar
    """,
}
_TAKEN = {name: dtypes for dtypes, names in _NAMES.items() for name in names.split()}
_FAMILIES = {"linalg": FACTORED, "fft": ANY - HALF, "nn": FLOATING}


def taken_by(name):
    """The dtypes of an operator: its own entry, or else its family's, or else all."""
    return _TAKEN.get(name, _FAMILIES.get(name.partition(".")[0], ANY))
