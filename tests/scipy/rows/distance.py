import numpy as np

from tests.scipy.harness import Row

POINTS = np.cos(np.arange(1.0, 22) ** 2).reshape(7, 3)
A, B, W = POINTS[:4], POINTS[4:], [0.5, 2, 1.2]
VI = np.array([[2, 0.3, 0], [0.1, 1, -0.2], [0.2, 0, 3]])
WEIGHTED = "euclidean sqeuclidean cityblock chebyshev cosine correlation minkowski".split()


def row(name, label, call, *inputs, **options):
    return Row(f"spatial.distance.{name}", call, *inputs, label=str(label), **options)


def kernel(scipy, x, **options):
    distance = scipy.spatial.distance
    both = distance.cdist(x, x, **options), distance.squareform(distance.pdist(x, **options))
    return [1 / (1 + r + r * r) for r in both]


ROWS = [
    *[row("cdist", m, lambda f, a, b, w, m=m: f(a, b, m, w=w), A, B, W) for m in WEIGHTED],
    *[row(m, "", lambda f, u, v, w: f(u, v, w=w), A[0], B[0], W) for m in WEIGHTED],
    *[
        row("pdist", m, lambda f, x, m=m: f(x, m), POINTS)
        for m in [*WEIGHTED, "seuclidean", "mahalanobis"]
    ],
    row("cdist", "VI", lambda f, a, b, VI: f(a, b, "mahalanobis", VI=VI), A, B, VI),
    row("cdist", "V", lambda f, a, b: f(a, b, "seuclidean"), A, B),
    row("mahalanobis", "", None, A[0], B[0], VI),
    row("seuclidean", "", None, A[0], B[0], W),
    row("squareform", "matrix", lambda f, x: f(x, checks=False), VI),
    row("squareform", "kernel", kernel, A, library=True),
    *[
        row("cdist", p, lambda s, x, p=p: kernel(s, x, metric="minkowski", p=p), A, library=True)
        for p in (1.5, 3, np.inf)
    ],
]
