from systolica.workloads import Workload


class Unchecked:
    """A layer that refuses every question, as one with shapes that do not agree may."""

    def __getattr__(self, name):
        raise AssertionError(f"{name} was read")


def test_asking_what_kind_a_workload_is_reads_nothing_of_its_layers():
    workload = Workload("unchecked", {1: Unchecked()})
    assert (workload.fused, workload.transformer, workload.pipeline) == (False, None, None)
