"""Where each action stands in the graph, in columns and rows."""

import math
from collections.abc import Sequence

from fast_sugiyama import from_edges

Point = tuple[float, float]
Edge = tuple[int, int]

# An edge that is led around the boxes costs a vertex in each column that it crosses.
_MOST_EDGES_ROUTED = 400
_SPACING = 100


def lay_out(count: int, edges: Sequence[Edge]) -> tuple[list[Point], dict[Edge, list[Point]]]:
    """Return each action's place, and the points that each edge passes between its ends.

    Actions are numbered from 0, and an edge leads from a dependency to its dependent.
    """
    small = len(edges) <= _MOST_EDGES_ROUTED
    # The library numbers its own vertices from 0, so ours go in as -1, -2, ...
    components = from_edges(
        [(~start, ~end) for start, end in edges if start != end],
        vertex_spacing=_SPACING,
        dummy_vertices=small,
        dummy_size=0.4,
        transpose=small,
        # The default ranking takes minutes on a few thousand actions.
        ranking_type="minimize" if small else "up",
        check_layout=False,
    )
    places: dict[int, Point] = {}
    bends: dict[Edge, list[Point]] = {}
    top = 0.0
    for positions, _, height, links in sorted(components, key=lambda found: -len(found[0])):
        first = min(across for _, (across, _) in positions)
        points: dict[int, Point] = {
            int(vertex): (round((height - down) / _SPACING), top + (across - first) / _SPACING)
            for vertex, (across, down) in positions
        }
        places |= {~vertex: point for vertex, point in points.items() if vertex < 0}
        bends |= _bends([(int(start), int(end)) for start, end in links or ()], points)
        top = max(row for _, row in points.values()) + 1.5
    alone = [number for number in range(count) if number not in places]
    width = max([math.isqrt(len(alone) // 4), *(int(column) for column, _ in places.values())]) + 1
    places |= {number: (n % width, top + n // width) for n, number in enumerate(alone)}
    return [places[number] for number in range(count)], bends


def _bends(links: list[Edge], points: dict[int, Point]) -> dict[Edge, list[Point]]:
    following = dict(links)
    found = {}
    for start, vertex in links:
        passed = []
        while start < 0 <= vertex:
            passed.append(points[vertex])
            vertex = following[vertex]
        if passed:
            found[~start, ~vertex] = passed
    return found
