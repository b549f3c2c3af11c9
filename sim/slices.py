"""Splitting a regression into the quick slice that always runs, and the rest."""

import pytest


def sliced(cases, quick):
    """Return ``cases`` as parameters; all but the first ``quick`` need ``--regress``."""
    return [
        pytest.param(
            *case if isinstance(case, tuple) else [case],
            marks=[pytest.mark.regress] * (at >= quick),
        )
        for at, case in enumerate(cases)
    ]
