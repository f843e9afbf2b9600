import signal

import pytest
from samples import blobs

from suffice import SequentialClassifier
from suffice.training.registry import CANDIDATES

# A shell starts a background job with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def fitted():
    """A default model of `blobs()`."""
    return SequentialClassifier().fit(*blobs())


@pytest.fixture(scope="session")
def new_cases():
    return blobs(2000, seed=1)


@pytest.fixture(params=[candidate.name for candidate in CANDIDATES])
def each_kind(request):
    """For `evidence=`, so that a test covers a kind whether or not it would have won."""
    return request.param


@pytest.fixture
def classes(each_kind):
    """Three, unless the kind is for two."""
    return 2 if each_kind == "distilled" else 3


@pytest.fixture(params=[candidate.name for candidate in CANDIDATES if candidate.name != "distilled"])
def each_kind_for_three(request):
    return request.param
