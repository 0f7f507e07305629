"""A replica replaces its pipeline with every model, and the old one's memory must go at once."""

import gc
import weakref

import pytest

from tests.pipelines import fed, mixed


@pytest.mark.parametrize("given", [{}, {"entity": ["shop"], "guard": True}], ids=str)
def test_a_pipeline_is_in_no_cycle(given):
    fed(mixed(50), **given)  # A compile leaves cycles of its own.
    gc.disable()
    try:
        pipeline = fed(mixed(50), **given)
        references = weakref.ref(pipeline), weakref.ref(pipeline._learners.encoder)
        del pipeline
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()
