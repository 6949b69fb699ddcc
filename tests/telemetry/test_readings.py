from datetime import timedelta

from gpuportal.core import clock
from metrics.collector.batch import GpuSample
from metrics.models.samples import NodeSample, pack
from metrics.telemetry.readings import latest_readings, utilization_series
from scheduling.models import Gpu


def test_readings_are_found_as_of_any_moment_and_a_gap_stays_a_gap(lab):
    first, second = Gpu.objects.filter(node__name="n1", index__lt=2).order_by("index")
    unsampled, now = Gpu.objects.filter(node__name="n2").first(), clock.now()
    for ago, percent in [(200, 10), (190, 30), (0, 90)]:
        gpus = pack([GpuSample(0, percent), GpuSample(1, power_w=70)])
        NodeSample.objects.create(node=first.node, at=now - timedelta(seconds=ago), packed=gpus)
    ids = [first.pk, second.pk, unsampled.pk]

    latest = latest_readings(ids)
    assert {pk: each.utilization for pk, each in latest.items()} == {first.pk: 90, second.pk: None}
    earlier = latest_readings(ids, at=now - timedelta(seconds=1))[first.pk]
    assert (earlier.utilization, earlier.is_stale(now), latest[first.pk].is_stale(now)) == (30, True, False)
    assert utilization_series(ids, until=now, seconds=240, points=4) == {
        first.pk: [20, None, None, 90],
        second.pk: [None] * 4,
        unsampled.pk: [None] * 4,
    }
