"""Marks for single cases of a parametrised test."""

import pytest


def thorough_for(cases, *left_out_of_ci):
    """The cases, with those that CI has no time for marked `thorough`."""
    return [pytest.param(case, marks=[pytest.mark.thorough] * (case in left_out_of_ci)) for case in cases]
