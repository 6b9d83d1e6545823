import matplotlib
import pytest
from hypothesis import HealthCheck, settings

matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="module", params=["whole curves", "jumps"])
def each_way_of_walking(request):
    """The size of the trees decides between two kernels. Here both meet every case."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("varimp.trees.curves.LEVEL_COST", 1e12 if request.param == "whole curves" else 0)
        yield
