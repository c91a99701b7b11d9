"""Arrays as they are, and against a reference."""

import numpy as np
import pytest

from cudaview.analysis.values.comparing import Comparer, shrunk
from cudaview.errors import CommandError
from cudaview.model.arrays import Array, ArrayRequest
from cudaview.model.comparisons import USUAL_TOLERANCES, Tolerance
from cudaview.report.comparisons import comparison_lines
from cudaview.session.commands import arrays
from tests.conftest import version_of
from tests.values.conftest import SCORES, debug_build, line, optimised, stop_at

PADDED = np.arange(1, 6 * 24 + 1, dtype=np.float32).reshape(6, 24)
DOUBLED = 2 * PADDED[:, :20]


async def read(session, text):
    array = await session.memory.locate(ArrayRequest.parse(text))
    return array, (await arrays.values(session, array, 0, array.count)).reshape(array.shape)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("a + n", ("a + n",)),
        ("(float *) p 8", ("(float *) p", "", "8")),
        ("C  16 x 20 half", ("C", "half", "16x20")),
        ("C 16×20", ("C", "", "16x20")),
        ("C MxN global", ("C", "", "MxN", "global")),
        ("C [M + 1, s.n] bf16", ("C", "bfloat16", "M + 1,s.n")),
        ("C (16, 20)", ("C", "", "16,20")),
        ("m[1] 2x3 strides ld, 1 against ref 2x3", ("m[1]", "", "2x3", "", "ld,1", "ref 2x3")),
    ],
)
def test_an_array_as_people_type_it(text, parts):
    request = ArrayRequest.parse(text)
    assert request == ArrayRequest(*parts)
    assert ArrayRequest.parse(str(request)) == ArrayRequest(*parts[:5])


@pytest.mark.parametrize("build", [optimised, debug_build])
async def test_shapes_strides_and_wrappers(build, gdb, open_session):
    if build is debug_build and version_of(gdb) == "12.4":
        build = optimised  # it reads no member of a struct in local memory
    session = await open_session(gdb, build())
    await stop_at(session, line("doubles"))
    for text, wanted in {
        "from heightxwidth strides from.pitch,1": PADDED[:, :20],
        "from.data from.colsxfrom.rows strides 1,24": PADDED[:, :20].T,
        "from.data + 1 [2, 3, width / 5]": PADDED.ravel()[1:25].reshape(2, 3, 4),
    }.items():
        array, values = await read(session, text)
        assert array.space == "global" and values.tolist() == wanted.tolist()
    for text, why in {"to heightxdepth": "depth", "to 2x3 strides 1": "1 stride for 2"}.items():
        with pytest.raises(CommandError, match=why):
            await read(session, text)


@pytest.mark.parametrize("build", [optimised, debug_build])
async def test_a_view_survives_a_move_to_the_host(build, gdb, open_session):
    session = await open_session(gdb, build())
    await stop_at(session, line("narrows"))
    views = [await read(session, text) for text in ("x 4x64", "seen", "spare")]
    assert [(array.space, array.type) for array, _ in views] == [
        ("global", "float[4][64]"),
        ("shared", "float[2][32]"),
        ("shared", "int32[80]"),
    ]
    assert views[1][1].ravel().tolist() == views[0][1][0].tolist()
    await session.focus.to_host()
    for array, before in views:
        assert (await arrays.values(session, array, 0, array.count)).tolist() == before.ravel().tolist()


async def test_the_host_finds_the_space_of_a_device_pointer(gdb, open_session):
    session = await open_session(gdb, optimised())
    await stop_at(session, line("has stepped"))
    (ours, on_gpu), (theirs, on_host) = await read(session, "x 256"), await read(session, "row")
    assert (ours.space, theirs.space) == ("global", "host") and on_gpu.tolist() == on_host.tolist()
    assert (await read(session, "small 256"))[1].tolist() == on_host.tolist()


async def test_before_cuda_has_started_no_zeros_are_made_up(gdb, open_session):
    session = await open_session(gdb, optimised())
    await stop_at(session, "main")
    with pytest.raises(CommandError, match="Cannot access memory"):
        await read(session, "(float *)0x7f3900000000 4")


def checks(steps):
    return [(check["passed"], check["actual"]) for step in steps for check in step.get("checks", ())]


def test_against_a_file_the_host_and_the_gpu(gdb, recipe, tmp_path):
    np.save(tmp_path / "ref.npy", DOUBLED)
    np.save(tmp_path / "from elsewhere.npy", np.asfortranarray(DOUBLED).astype(">f4"))
    references = ["ref.npy", "wanted", "from elsewhere.npy"]
    status, steps = recipe(
        optimised(),
        {"break": line("divides")},
        "run",
        {"expect": {"array": "x 4x64", "close_to": "row"}},  # from the GPU, it is found in main
        {"delete": "all"},
        {"break": line("ends")},
        "continue",
        *({"expect": {"array": "to 6x20", "close_to": each}} for each in references),
        {"expect": {"array": "to", "close_to": "ref.npy"}},
        {"expect": {"array": "to 6x16 strides 20,1", "close_to": "from 6x16 strides 24,1"}},
        {"expect": {"array": "to 6x20", "close_to": "ref.npy", "atol": 1000}},
        {"expect": {"expr": "to 6x20", "equals": "ref.npy", "tolerance": 1}},
        gdb=gdb,
    )
    from_gpu, *wrong, scaled, loose, old_style = checks(steps)
    assert status == 1 and from_gpu == (True, "All 256 match row exactly.") and loose[0]
    for passed, actual in (*wrong, old_style):
        assert not passed and "24 of 120 differ" in actual and "columns 16 to 19 of every row (the last tile" in actual
        assert (
            "They are all 0." in actual and "to[0][16] is 0, not 34" in actual and "absolute 280 at to[5][19]" in actual
        )
    assert "Each is 2 times its reference" in scaled[1]


def test_finite_and_the_last_stop(recipe):
    step = [{"expect": {"array": "y 4x64", "finite": True}}, "continue"]
    changed = {"expect": {"array": "x 4x64", "close_to": "last stop"}}
    _, steps = recipe(
        optimised(), {"break": line("has stepped")}, "run", *step * 3, {"memory": "x 4x64"}, "next", changed
    )
    first, second, third, unchanged = checks(steps)
    assert first == second == (True, "All 256 are finite.") and unchanged[0]
    assert not third[0] and third[1].startswith("64 of 256 are NaN or Inf: all of row 2. y[2][0] is nan;")
    _, steps = recipe(optimised(), {"break": line("has stepped")}, "run", {"memory": "x 4x64"}, "continue", changed)
    assert "256 of 256 changed since the last stop. Each is 2 times" in checks(steps)[0][1]


def test_tritons_output_against_numpy(recipe, triton, tmp_path):
    scores = SCORES.astype(np.float32)
    np.save(tmp_path / "right.npy", 2.5 * scores / scores.sum(1, keepdims=True))
    np.save(tmp_path / "as_written.npy", 2.5 * scores / (14 + scores.sum(1, keepdims=True)))
    np.save(tmp_path / "scores.npy", SCORES)
    expectations = [("weights 3xwidth", "right.npy"), ("weights", "as_written.npy"), ("scores + 0", "scores.npy")]
    _, steps = recipe(
        triton,
        {"break": {"at": line("loads", "kernels.py"), "launch": 2}},
        "run",
        *({"expect": {"array": array, "close_to": file}} for array, file in expectations),
    )
    assert [passed for passed, _ in checks(steps)] == [False, True, True]


class Planted:
    def __reduce__(self):
        return (open, ("unpickled", "w"))


@pytest.mark.parametrize(
    ("stored", "said"),
    [
        (DOUBLED.T.copy(), "`to` is float[6][20] (float32 in NumPy), but ref.npy is float32[20][6]."),
        (DOUBLED.astype(float), "but ref.npy is float64[6][20]."),
        (np.array([Planted()]), "not a whole .npy file of plain numbers"),
        (b"", "not a whole .npy file"),
        (b"1, 2, 3", "not a whole .npy file"),
        (None, "No such file"),
    ],
    ids=["shape", "type", "pickle", "empty", "text", "missing"],
)
def test_a_reference_that_does_not_fit(stored, said, recipe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if isinstance(stored, bytes):
        (tmp_path / "ref.npy").write_bytes(stored)
    elif stored is not None:
        np.save(tmp_path / "ref.npy", stored)
    status, steps = recipe(
        optimised(), {"break": line("ends")}, "run", {"expect": {"array": "to 6x20", "close_to": "ref.npy"}}
    )
    assert status == 1 and said in steps[-1]["error"] and not (tmp_path / "unpickled").exists()


def test_an_array_of_no_known_length_does_not_pass_on_its_first_page(recipe):
    _, steps = recipe(optimised(), {"break": line("ends")}, "run", {"expect": {"array": "y", "finite": True}})
    assert "Nothing tells how long `y` is" in steps[-1]["error"]


def said(values, reference, tolerance=USUAL_TOLERANCES["float"], page=1000):
    comparer = Comparer(values.shape, tolerance)
    for first in range(0, values.size, page):
        comparer.add(values.ravel()[first : first + page], reference.ravel()[first : first + page])
    wrong = (
        ~np.isclose(values, reference, *tolerance, equal_nan=True) if values.dtype.kind == "f" else values != reference
    )
    assert comparer.mask.tolist() == wrong.ravel().tolist()
    return " ".join(comparison_lines(Array("a", "float", values.shape, "global", 0), "ref", comparer.result()))


@pytest.mark.parametrize(
    ("shape", "spoilt", "words"),
    [
        ((16, 20), np.s_[:, 16:], ": columns 16 to 19 of every row (the last tile, if tiles have 8 or 16)."),
        ((100, 8), np.s_[96:], ": all of rows 96 to 99 (the last tile, if tiles have 8, 16 or 32)."),
        ((16, 20), np.s_[3:6, 1:18:4], ": columns 1 to 17 in steps of 4 of rows 3 to 5."),
        ((1000,), np.s_[992:], ": elements 992 to 999 (the last tile, if tiles have 8, 16 or 32)."),
        ((64, 64), np.s_[:, 48:], ": columns 48 to 63 of every row (the last tile, if tiles have 16)."),
        ((4, 8, 16), np.s_[2], ": all of index 2 on axis 0."),
        ((32, 32), np.triu_indices(32, 1), ", all above the diagonal."),
        ((32, 32), ([1, 9, 30], [4, 2, 17]), "3 of 1,024 differ from ref. Largest"),
        ((32, 32), ([1, 9, 9, 30, 31], [30, 31, 30, 31, 30]), ", all in columns 30-31"),
        ((8, 8), np.s_[:], "64 of 64 differ from ref. Largest"),
    ],
)
def test_where_the_mismatches_lie(shape, spoilt, words):
    chance = np.random.default_rng(1)
    reference = chance.uniform(1, 2, shape).astype(np.float32)
    values = reference.copy()
    values[spoilt] += chance.uniform(1, 2, shape)[spoilt]
    assert words in said(values, reference)


def test_what_their_values_have_in_common():
    reference = np.random.default_rng(2).normal(size=(40, 50)).astype(np.float32)
    as_bfloat16 = ((reference.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)
    assert "all within rounding for bfloat16" in said(as_bfloat16, reference)
    assert "all within rounding for half" in said(reference.astype(np.float16).astype(np.float32), reference)
    assert "rounding" not in said(as_bfloat16 + (reference == reference.max()), reference)
    assert "Each is -0.125 times" in said(reference / -8, reference)
    nans = np.where(reference > 2, np.float32("nan"), reference)
    assert "They are all NaN or Inf" in said(nans, reference) and "differ" in said(reference, nans)
    assert said(nans, nans).startswith("All 2,000 match ref exactly.") and "are NaN in both" in said(nans, nans)
    infinite = np.where(reference > 2, np.float32("inf"), reference)
    assert (
        "match" in said(infinite, infinite)
        and "differ" in said(reference, infinite)
        and "differ" in said(-infinite, infinite)
    )
    large = np.array([2**62, -(2**62), 5])
    assert "a[0] is 4611686018427387905, not 4611686018427387904" in said(
        large + np.array([1, 0, 0]), large, Tolerance()
    )


def test_a_map_of_a_large_array_shows_where_all_or_some_are_wrong():
    mask = np.zeros((10, 9), bool)
    mask[:, 8], mask[0, 0] = True, True
    assert shrunk(mask.ravel()[:-9], 9, 5, 4) == [[1, 0, 2], [0, 0, 2]]
