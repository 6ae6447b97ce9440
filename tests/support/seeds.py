"""Seeds for the tests that try random cases."""

import pytest


def seeds(count, *, repeated):
    """The first `repeated` of them also run in the other modes."""
    once = [pytest.param(seed, marks=pytest.mark.once) for seed in range(repeated, count)]
    return [*range(min(repeated, count)), *once]
