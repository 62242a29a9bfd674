"""Compare the results of two trainings."""


def without_cost(result):
    """No two trainings take the same time."""
    return {key: value for key, value in result.items() if key != "cost"}
