"""Pairs the items of two sets at the least cost."""

import numpy as np

from .._types import Array, Indices


def assign(costs: Array) -> Indices:
    """Return a different column for each row at the least total of whole `costs`."""
    # The Hungarian method.
    height, width = costs.shape
    row_prices, column_prices = np.zeros(height), np.zeros(width)
    column_of, row_of = np.full(height, -1), np.full(width, -1)
    for new_row in range(height):
        # Find the cheapest chain of swaps that ends in a free column, by Dijkstra's method.
        distances, reached_from = np.full(width, np.inf), np.zeros(width, np.intp)
        is_settled, row, distance = np.zeros(width, bool), new_row, 0.0
        while row >= 0:
            through = distance + costs[row] - row_prices[row] - column_prices
            is_closer = (through < distances) & ~is_settled
            distances[is_closer], reached_from[is_closer] = through[is_closer], row
            # Distances are whole, so the half only breaks ties, for a column that ends the search.
            column = int(np.where(is_settled, np.inf, distances + (row_of >= 0) / 2).argmin())
            is_settled[column], row, distance = True, row_of[column], distances[column]
        is_held = is_settled & (row_of >= 0)
        row_prices[new_row] += distance
        row_prices[row_of[is_held]] += distance - distances[is_held]
        column_prices[is_held] -= distance - distances[is_held]
        while column >= 0:
            row = row_of[column] = reached_from[column]
            column_of[row], column = column, column_of[row]
    return column_of
