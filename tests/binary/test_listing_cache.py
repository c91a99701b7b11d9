"""nvdisasm's listings are kept on disk."""

import platformdirs
import pytest

from cudaview.binary import disassembly, listings
from cudaview.binary.cubin import Cubin
from cudaview.binary.source import InMemory
from tests.rig import zoo


@pytest.fixture
def read(monkeypatch):
    """Gives the texts of a kernel, from a new Disassembler, and how many times nvdisasm ran for them."""
    cubin = Cubin(InMemory(zoo.BUGS["no_bound"].build().cubin.relocated))
    runs, run = [], disassembly.Disassembler._wait
    monkeypatch.setattr(disassembly.Disassembler, "_wait", lambda *given: runs.append(1) or run(*given))

    def texts(function=0):
        runs.clear()
        reader = disassembly.Disassembler()
        (answer,) = reader.start(cubin.architecture, [cubin.code(cubin.functions[function])])
        reader._workers.shutdown()
        return answer.result().at(0x1000), len(runs)

    return texts


def kept():
    return list((platformdirs.user_cache_path("cudaview") / "listings").iterdir())


def test_a_second_look_needs_no_nvdisasm(read):
    texts, runs = read()
    assert (runs, read()) == (1, (texts, 0))
    assert kept()[0].parent.stat().st_mode & 0o077 == 0


def test_a_damaged_entry_is_made_again(read):
    first = read()
    kept()[0].write_bytes(kept()[0].read_bytes()[:-9])
    assert (read(), read()[1]) == (first, 0)


def test_another_nvdisasm_has_its_own_entries(read, monkeypatch, tmp_path):
    read()
    (other := tmp_path / "nvdisasm").symlink_to(disassembly._programs()[0])
    monkeypatch.setattr(disassembly, "_programs", lambda: [str(other)])
    assert read()[1] == 1


def test_it_stays_within_its_bound(read, monkeypatch):
    read()
    monkeypatch.setattr(listings, "MOST_BYTES", kept()[0].stat().st_size + 10)
    read(1)
    assert sum(file.stat().st_size for file in kept()) <= listings.MOST_BYTES and len(kept()) < 2


def test_one_that_cannot_be_written_costs_only_time(read, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert read() == read() and read()[1] == 1
