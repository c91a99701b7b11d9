import contextlib
import random

import pytest
from pygdbmi.gdbmiparser import parse_response

from cudaview.mi import gpu, replies
from cudaview.mi.syntax import Malformed, Record, last, parse, quote

ROW = 'InfoCudaSmsRow={{current=" ",sm="{0}",active_warps_mask="0x00ff"}}'
TABLE = '7^done,InfoCudaSmsTable={{nr_rows="{0}",nr_cols="3",hdr=[{{width="1",colhdr=" "}}],body=[{1}]}}'
STOP = (
    '*stopped,exception_name="Warp Illegal Address",pc="0x190",filename="k.cu",line="3",reason="signal-received",'
    'signal-name="CUDA_EXCEPTION_14",CudaFocus={device="0",sm="1",warp="3",lane="0",kernel="0",grid="1",'
    'blockIdx="(1,0,0)",threadIdx="(96,0,0)"},frame={addr="0x1a0",func="f",args=[{name="s",value="0x1 \\"]}\\""}]}'
)


def table(rows):
    return TABLE.format(rows, ",".join(ROW.format(n) for n in range(rows)))


@pytest.mark.parametrize(
    ("line", "payload"),
    [
        ('^done,b=[bkpt={script={"p x","c"},n="1"}]', {"b": [{"script": ["p x", "c"], "n": "1"}]}),
        ('^done,"lane 5\n"', {"text": "lane 5\n"}),
        ('^done,a="1",a="2"', {"a": ["1", "2"]}),
        ('^done,a={},b=[],c="\\303\\251"', {"a": {}, "b": [], "c": "é"}),
        ("^done", {}),
    ],
)
def test_irregular_replies(line, payload):
    assert parse(line).payload == payload


@pytest.mark.parametrize(
    "body", ["a=[", 'a=[{b="1"}', 'a={b="1"', "a=", "a", 'a="1', 'a="\\q"', "a=]", "a=" + "[" * 999]
)
def test_broken_replies_name_their_token(body):
    with pytest.raises(Malformed) as caught:
        parse(f"12^done,{body}")
    assert caught.value.token == 12


@pytest.mark.parametrize(
    "line", ["========= ERROR", "*** stack smashing ***", '~"unfinished', "", "9" * 5000 + "^done"]
)
def test_other_text_is_no_record(line):
    assert parse(line) == Record("", line + "\n")


@pytest.mark.parametrize("rows", [0, 1, 2, 50])
def test_fast_tables_equal_pygdbmi(rows):
    theirs = parse_response(table(rows))["payload"]["InfoCudaSmsTable"]["body"]
    assert parse(table(rows)).payload["InfoCudaSmsTable"]["body"] == theirs


@pytest.mark.parametrize("value", ["", "{0} <1> %s", "é\t", "a=[b]", "}"])
def test_a_known_shape_equals_pygdbmi(value):
    line = f'^done,a="{value}",stack=[frame={{n="{value}",args=[]}},frame={{n="2",args=[{{n="x"}}]}}],a="again"'
    assert parse(line).payload == parse_response(line)["payload"]


def test_no_damage_hangs_or_crashes_the_parser():
    rng, parsed = random.Random(1), 0
    for _ in range(4000):
        text = list(rng.choice([STOP, STOP.replace("\\", ""), table(3)]))
        for _ in range(rng.randrange(1, 4)):
            at = rng.randrange(len(text))
            text[at : at + rng.randrange(12)] = rng.choices('[]{},="\\ a', k=rng.randrange(3))
        with contextlib.suppress(Malformed):
            parsed += isinstance(parse("".join(text[: rng.choice([None, rng.randrange(len(text))])])).payload, dict)
    assert parsed > 100


def test_quoting_survives_the_way_back():
    text = 'a "b" \\ \n\x1b é'
    assert "\n" not in quote(text)
    assert parse(f"^done,v={quote(text)}").payload["v"] == text


def test_stops():
    stop = replies.stop(parse(STOP).payload)
    assert (str(stop), stop.fault.place.pc, stop.place.pc, stop.focus.warp) == (
        "Warp Illegal Address at k.cu:3",
        0x190,
        0x1A0,
        3,
    )
    assert replies.stop(parse('*stopped,reason="exited",exit-code="011"').payload).exit_code == 9
    assert replies.focus({"CudaFocus": {"device": "0", "sm": "invalid"}}, process=0) is None
    assert last(["a", "b"]) == "b"


def test_the_newest_cuda_gdbs_row_for_a_warp_with_no_active_lane():
    row = {"warp": "1", "kernel": "0", "blockIdx": "(0,0,0)", "active_physical_pc": "<unavailable>"}
    row |= {"active_lanes_mask": "0x00000000", "divergent_lanes_mask": "0xffffffff", "threadIdx": "<inactive>"}
    warp = gpu._warp(row, 0, 0, 0)
    assert (warp.pc, warp.thread, warp.active, warp.valid) == (0, None, 0, 0xFFFFFFFF)


@pytest.mark.parametrize(("written", "text"), [("", ""), (r"a\\", "a\\"), (r"\303\251", "é"), (r"\"\n", '"\n')])
def test_a_long_line_with_no_escape_is_read_at_once(written, text):
    for rest in ("", "7", "0x1, " * 400_000):
        assert parse(f'~"{written}{rest}"').text == text + rest
