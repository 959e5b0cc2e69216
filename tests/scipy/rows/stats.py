from tests.scipy.harness import Row

ROWS = [
    Row(f"stats.norm.{method}", None, [0.1, 0.7], 0.3, 1.2)
    for method in "pdf logpdf cdf sf logcdf logsf ppf isf".split()
]
