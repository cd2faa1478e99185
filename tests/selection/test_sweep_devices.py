import socket
import subprocess
import sys

import numpy as np
import pytest

from tests.selection import sweep_worker


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.mark.parametrize("processes", [1, 2])
def test_four_devices_give_one_devices_result(processes, tmp_path):
    outputs, port = [tmp_path / f"{i}.npy" for i in range(processes)], free_port()
    workers = []
    try:
        for process, output in enumerate(outputs):
            arguments = [output, 4] if processes == 1 else [output, 2, port, process]
            workers.append(
                subprocess.Popen([sys.executable, sweep_worker.__file__, *map(str, arguments)])
            )
        assert [worker.wait(300) for worker in workers] == [0] * processes
    finally:
        for worker in workers:
            worker.kill()
    for output in outputs:
        np.testing.assert_array_equal(np.load(output), sweep_worker.run_sweep())
