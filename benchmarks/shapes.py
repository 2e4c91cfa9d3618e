"""A second family of shapes, made to be awkward: noise, outliers, uneven density and uneven sizes.

Each shape is a list of groups of points. Rows of noise have the label -1, and are left out of the scores.
"""

import numpy as np

SHAPES = {}
#: These played no part in setting any of spectral clustering's constants.
HELD_OUT = {}


def _in(family):
    def register(function):
        family[function.__name__.replace("_", " ")] = function
        return function

    return register


def make(shape, seed=0):
    """The rows and their labels."""
    rng = np.random.default_rng(seed)
    groups, noise = shape(rng)
    X = np.vstack(groups)
    labels = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    low, high = X.min(axis=0), X.max(axis=0)
    share, reach = noise or (0, 0)
    extra = (low + high) / 2 + (high - low) * reach * (rng.random((int(share * len(X)), X.shape[1])) - 0.5)
    return np.vstack([X, extra]), np.r_[labels, np.full(len(extra), -1)]


def _blob(rng, n, center, spread):
    return center + spread * rng.normal(size=(n, len(center)))


def _box(rng, n, low, high):
    return rng.uniform(low, high, (n, len(low)))


def _curve(rng, n, function, blur):
    points = np.column_stack(function(rng.random(n)))
    return points + blur * rng.normal(size=points.shape)


def _arc(rng, n, radius, blur, center=(0, 0), turns=(0, 1)):
    def along(t):
        angle = 2 * np.pi * (turns[0] + t * (turns[1] - turns[0]))
        return center[0] + radius * np.cos(angle), center[1] + radius * np.sin(angle)

    return _curve(rng, n, along, blur)


def _path(rng, n, corners, blur):
    corners = np.array(corners, float)
    ends = np.r_[0, np.cumsum(np.linalg.norm(np.diff(corners, axis=0), axis=1))]
    return _curve(rng, n, lambda t: [np.interp(t * ends[-1], ends, column) for column in corners.T], blur)


def _moons(rng, upper, lower, blur):
    return [_arc(rng, upper, 1, blur, turns=(0, 0.5)), _arc(rng, lower, 1, blur, (1, 0.5), (0.5, 1))]


def _spirals(rng, n, arms, turns, blur):
    def arm(number):
        def along(t):
            radius = np.sqrt(0.04 + t)
            angle = 2 * np.pi * (turns * radius + number / arms)
            return radius * np.cos(angle), radius * np.sin(angle)

        return _curve(rng, n, along, blur)

    return [arm(number) for number in range(arms)]


def _shell(rng, n, d, radius, blur):
    points = rng.normal(size=(n, d))
    return points / np.linalg.norm(points, axis=1)[:, None] * (radius + blur * rng.normal(size=(n, 1)))


# Noise is (its share of the rows, the width that it spans as a multiple of the groups' own).


@_in(SHAPES)
def blurred_moons(rng):
    return _moons(rng, 400, 400, 0.12), None


@_in(SHAPES)
def uneven_moons(rng):
    return _moons(rng, 1000, 120, 0.07), None


@_in(SHAPES)
def moons_in_noise(rng):
    return _moons(rng, 500, 500, 0.06), (0.15, 1.1)


@_in(SHAPES)
def three_rings(rng):
    return [_arc(rng, 300, radius, 0.08) for radius in (1, 2, 3)], None


@_in(SHAPES)
def rings_in_noise(rng):
    return [_arc(rng, 500, 1, 0.1), _arc(rng, 500, 4, 0.15)], (0.1, 1.2)


@_in(SHAPES)
def rings_and_outliers(rng):
    return [_arc(rng, 400, 1, 0.07), _arc(rng, 400, 2, 0.07)], (0.03, 5)


@_in(SHAPES)
def long_spirals(rng):
    return _spirals(rng, 700, 2, 2.5, 0.012), None


@_in(SHAPES)
def thin_spirals(rng):
    return _spirals(rng, 200, 3, 1.2, 0.004), None


@_in(SHAPES)
def zigzags_in_noise(rng):
    zigzag = _path(rng, 150, [(0, 0), (1, 3), (2, 0), (3, 3), (4, 0)], 0.05)
    return [zigzag, _path(rng, 60, [(-1, 0), (-1, 3)], 0.05), _path(rng, 60, [(5, 0), (5, 3)], 0.05)], (
        0.15,
        1.1,
    )


@_in(SHAPES)
def stripes(rng):
    return [_box(rng, 500, (0, row), (12, row + 0.55)) for row in range(4)], None


@_in(SHAPES)
def uneven_blobs(rng):
    sizes, spreads = (1500, 300, 60, 40), (1.5, 0.5, 0.3, 1)
    centers = (0, 0), (6, 0), (0, 6.5), (8, 7)
    return [_blob(rng, *each) for each in zip(sizes, centers, spreads, strict=True)], None


@_in(SHAPES)
def touching_blobs(rng):
    return [_blob(rng, 200, center, 1) for center in [(0, 0), (4, 0), (2, 3.5), (6, 3.5), (4, 7)]], None


@_in(SHAPES)
def dense_in_sparse(rng):
    return [_blob(rng, 150, (0, 0), 0.15), _arc(rng, 150, 2, 0.5)], None


@_in(SHAPES)
def few_rows(rng):
    return [_blob(rng, n, center, 1) for n, center in [(25, (0, 0)), (20, (6, 0)), (12, (3, 6))]], None


@_in(SHAPES)
def face(rng):
    eyes = [_blob(rng, 80, (side, 1), 0.12) for side in (-1, 1)]
    return [*eyes, _arc(rng, 150, 1.6, 0.06, turns=(0.6, 0.9)), _arc(rng, 500, 2.7, 0.08)], (0.03, 1.2)


@_in(SHAPES)
def blobs_and_a_stray_clump(rng):
    groups = [_blob(rng, 1000, (0, 0), 1), _blob(rng, 1000, (4.5, 0), 1), _blob(rng, 1000, (2, 4.5), 1)]
    groups[2] = np.vstack([groups[2], _blob(rng, 25, (2, 15), 0.2)])
    return groups, None


@_in(SHAPES)
def shapes_in_noise(rng):
    groups = [
        _box(rng, 900, (0, 0), (3, 2)),
        _path(rng, 900, [(4, 0), (5, 4), (6, 0), (7, 4)], 0.13),
        _arc(rng, 900, 1.4, 0.13, (1.5, 4.3)),
        _blob(rng, 250, (1.5, 4.3), 0.22),
        _box(rng, 700, (4, 5), (9, 5.8)),
        _box(rng, 500, (8, 0), (9, 4)),
    ]
    return groups, (0.1, 1.1)


@_in(SHAPES)
def long_ellipses(rng):
    return [_blob(rng, 300, (0, 5 * row), np.array([8, 0.8])) for row in range(3)], None


@_in(SHAPES)
def heavy_tails(rng):
    return [center + rng.standard_t(2, (300, 2)) for center in [(0, 0), (9, 0), (0, 9), (9, 9)]], None


@_in(SHAPES)
def shells(rng):
    return [_shell(rng, 300, 3, 1, 0.1), _shell(rng, 700, 3, 2, 0.15)], None


@_in(SHAPES)
def blobs_in_20_columns(rng):
    return [_blob(rng, n, 6 * np.eye(20)[j], 0.7 + 0.2 * j) for j, n in enumerate((400, 200, 100, 50))], None


@_in(SHAPES)
def parabolas(rng):
    upper = _curve(rng, 500, lambda t: (4 * t - 2, (4 * t - 2) ** 2 / 2), 0.17)
    return [upper, upper[::-1] * (1, -1) + (1.6, 0.6) + 0.05 * rng.normal(size=(500, 2)) - (0, 1.25)], None


@_in(SHAPES)
def specks_by_a_ring(rng):
    return [_arc(rng, 1500, 3, 0.1), _blob(rng, 25, (0, 1.6), 0.15), _blob(rng, 40, (4.2, 0), 0.15)], None


@_in(SHAPES)
def dense_and_sparse_boxes(rng):
    return [
        _box(rng, 1000, (0, 0), (4, 1)),
        _box(rng, 80, (0, 1.5), (4, 4)),
        _box(rng, 200, (4.4, 0), (5, 1)),
    ], None


@_in(SHAPES)
def core_in_a_haze(rng):
    haze = _box(rng, 130, (-3, -3), (3, 3))
    return [_box(rng, 300, (-1, -1), (1, 1)), haze[np.abs(haze).max(axis=1) > 1.4]], None


@_in(SHAPES)
def sparse_spirals(rng):
    angles = np.sqrt(np.linspace(4, 120, 90))
    arm = np.c_[angles * np.cos(angles), angles * np.sin(angles)]
    return [side * arm + 0.08 * rng.normal(size=arm.shape) for side in (1, -1)], None


@_in(HELD_OUT)
def waves_in_noise(rng):
    return [_curve(rng, 500, lambda t, j=j: (10 * t, np.sin(10 * t) + 1.6 * j), 0.1) for j in range(3)], (
        0.05,
        1.1,
    )


@_in(HELD_OUT)
def four_arms(rng):
    return _spirals(rng, 350, 4, 0.8, 0.02), (0.02, 2)


@_in(HELD_OUT)
def ring_and_two_cores(rng):
    return [_arc(rng, 250, 3, 0.15), _blob(rng, 300, (-0.9, 0), 0.35), _blob(rng, 100, (0.9, 0), 0.3)], None


@_in(HELD_OUT)
def nested_corners(rng):
    return [_path(rng, 150 * j, [(0, j), (j, j), (j, 0)], 0.1) for j in range(1, 5)], (0.05, 1)


@_in(HELD_OUT)
def windows(rng):
    panes = [_box(rng, 200, (x, y), (x + 2, y + 2)) for x in (1, 3.7) for y in (1, 3.7)]
    return [*panes, _path(rng, 900, [(0, 0), (6.7, 0), (6.7, 6.7), (0, 6.7), (0, 0)], 0.1)], None


@_in(HELD_OUT)
def densities(rng):
    return [_blob(rng, 250, (x, 0), spread) for x, spread in [(0, 0.1), (1, 0.25), (4, 0.7), (12, 2)]], None


@_in(HELD_OUT)
def sizes(rng):
    return [_blob(rng, n, (x, 0), 1) for n, x in [(2000, 0), (400, 6), (80, 12), (30, 18)]], (0.01, 2)


@_in(HELD_OUT)
def helices(rng):
    def helix(phase):
        return _curve(rng, 600, lambda t: (np.cos(15 * t + phase), np.sin(15 * t + phase), 6 * t), 0.1)

    return [helix(0), helix(np.pi)], (0.05, 1.2)


@_in(HELD_OUT)
def bridged_discs(rng):
    halves = [_path(rng, 25, [(2 * side, 0), (0, 0)], 0.05) for side in (-1, 1)]
    discs = [_blob(rng, n, (3 * side, 0), 0.6) for n, side in [(600, -1), (200, 1)]]
    return [np.vstack(pair) for pair in zip(discs, halves, strict=True)], None


@_in(HELD_OUT)
def line_by_a_blob(rng):
    return [_path(rng, 200, [(-10, 0), (10, 0)], 0.1), _blob(rng, 60, (0, 2.2), 0.5)], None


@_in(HELD_OUT)
def grid_in_noise(rng):
    return [_blob(rng, rng.integers(40, 160), (j // 4, j % 4), 0.15) for j in range(16)], (0.1, 1.3)


@_in(HELD_OUT)
def rounded_moons(rng):
    return [np.round(moon * 20) for moon in _moons(rng, 1500, 700, 0.1)], None
