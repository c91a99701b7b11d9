"""A launch that no GPU takes, and a device pointer on the host."""

import pytest

from cudaview.model.target import Program
from cudaview.report.words import worded
from cudaview.session.session import Motion
from tests.conftest import cuda_program


async def findings(open_session, gdb, *args):
    session = await open_session(gdb, Program(cuda_program("host_mistakes"), [*map(str, args)]))
    assert (await session.move(Motion.RUN)).signal == "SIGSEGV"
    return {found.id: " ".join([worded(found).summary, *worded(found).body]) for found in session.snapshot.findings}


async def test_a_device_pointer_on_the_host(gdb, open_session):
    said = (await findings(open_session, gdb, 1, 1, 1, 1))["host-uses-device-pointer"]
    assert "host_mistakes.cu:13" in said and "0x7f390000000c" in said
    assert "host-uses-device-pointer" not in await findings(open_session, gdb, 1, 1, 1, 0)


@pytest.mark.parametrize(
    ("shape", "said"),
    [
        ((1, 512, 4), "2,048 threads in a block, and the limit is 1,024"),
        ((70000, 1, 1), "gridDim.y is 70,000, and must be at most 65,535"),
        ((0, 1, 1), "gridDim.y is 0, and must be at least 1"),
        ((1, 1, 65), "blockDim.z is 65, and must be at most 64"),
    ],
)
async def test_a_failed_launch_names_the_size(shape, said, newest_gdb, open_session):
    words = (await findings(open_session, newest_gdb, *shape, 0))["cuda-call-failed"]
    assert said in words and "empty tensor" not in words
