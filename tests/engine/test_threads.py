"""Work from several of the user's threads at once."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pandas as pd
import pytest
from threadpoolctl import ThreadpoolController

import jointmodels as jm
from jointmodels.engine.workers import Workers


def blas_threads():
    return {library["num_threads"] for library in ThreadpoolController().select(user_api="blas").info()}


@pytest.fixture
def two_blas_threads():
    """Set by a thread that then ends, as if from the environment: a living one could keep others from changing it."""
    if not blas_threads():
        pytest.skip("threadpoolctl cannot control this BLAS")
    with ThreadPoolExecutor(1) as thread:
        limit = thread.submit(ThreadpoolController().limit, limits=2, user_api="blas").result()
    yield
    with ThreadPoolExecutor(1) as thread:
        thread.submit(limit.restore_original_limits).result()


def test_the_first_to_begin_may_be_the_first_to_end(two_blas_threads):
    workers = Workers(2)
    before = blas_threads()
    done = []
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        stacks = {first: ExitStack(), second: ExitStack()}
        for thread, stack in stacks.items():
            thread.submit(stack.enter_context, workers.running()).result()
        first.submit(stacks[first].close).result()
        during = second.submit(blas_threads).result()
        second.submit(workers.each, done.append, [0, 1]).result()
        second.submit(stacks[second].close).result()
        assert during == {1}
        assert blas_threads() == before
    workers.each(done.append, [2, 3])
    assert sorted(done) == [0, 1, 2, 3]


def test_fits_from_several_threads_agree_and_leave_blas_as_it_was(two_blas_threads):
    visits, _ = jm.datasets.pbc()
    model = jm.Model(jm.Longitudinal("log(bili) ~ year + (1 + year | id)"), id="id", time="year")
    before = blas_threads()
    with ThreadPoolExecutor(3) as pool:
        summaries = list(pool.map(lambda _: model.fit(visits, method="ml").summary(), range(6)))
        assert blas_threads() == before
    for summary in summaries[1:]:
        pd.testing.assert_frame_equal(summary, summaries[0])
