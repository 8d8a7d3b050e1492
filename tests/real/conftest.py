import os

import pytest
from support.judge import Judge

# Without oneDNN, TensorFlow has no channels-first kernels for a CPU.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"


@pytest.fixture(scope="session")
def judge(tmp_path_factory):
    judge = Judge(tmp_path_factory.mktemp("judge"))
    yield judge
    judge.close()
