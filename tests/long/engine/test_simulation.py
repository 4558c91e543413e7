"""The core's simulation against its model, with two gateways on a real PostgreSQL."""

import os
import subprocess

import pytest


@pytest.mark.timeout(0)
def test_two_gateways_agree_with_the_model(postgres):
    command = ["cargo", "test", "--workspace", "--test", "store", "on_postgresql", "--", "--ignored"]
    subprocess.run(command, env=os.environ | {"ORRERY_TEST_POSTGRES": postgres.url()}, check=True)
