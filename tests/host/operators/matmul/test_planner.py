import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import systolica as sy
from systolica.operators.matmul.cost import Cost
from systolica.operators.matmul.emit import survey
from systolica.operators.matmul.plan import Job
from systolica.operators.matmul.planner import choose_plan
from systolica.operators.matmul.schedule import count_steps, steps
from systolica.operators.matmul.shapes import Shapes


def planned(m, n, k, preset="default"):
    dev, job = sy.Device(preset, "model"), Job(Shapes.of((m, k), (k, n)))
    return job, choose_plan(job, survey(dev), dev.config, 32)


@pytest.mark.parametrize("shape", [(256, 256, 256), (1000, 3000, 2000), (197, 384, 1536)])
def test_a_large_product_is_predicted_to_keep_the_array_busy(shape):
    job, plan = planned(*shape)
    assert not set(plan.a.banks) & set(plan.b.banks)
    assert len(plan.c) == 2 and min(plan.a.slots, plan.b.slots) >= 2
    assert job.shapes.macs / 256 / Cost(job, sy.Config(), 32)(plan) > 0.97


@settings(max_examples=40)
@given(st.tuples(*[st.integers(1, 120)] * 3), st.sampled_from(["default", "icebreaker"]))
def test_steps_cover_each_term_once_and_find_their_blocks(shape, preset):
    job, plan = planned(*shape, preset)
    covered, slots, schedule = np.zeros(shape, np.int8), {}, list(steps(job, plan))
    for step in schedule:
        covered[step.m, step.n, step.k] += 1
        for pool, place, block in [
            ("a", step.a, (step.m, step.k)),
            ("b", step.b, (step.k, step.n)),
        ]:
            assert place.slot < getattr(plan, pool).slots
            if place.missing:
                slots[pool, place.slot] = block
            assert slots[pool, place.slot] == block
        assert step.last == covered[step.m, step.n].all()
    assert (covered == 1).all()
    assert len(schedule) == count_steps(job, plan)
