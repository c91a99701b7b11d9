"""Writes flight records with the keys that PyTorch 2.9 gives them."""

import json
import pickle

START = 1_798_000_000


def call(number, name="all_reduce", group="0", size=8, done=True, line=40, **more):
    return {
        "profiling_name": f"nccl:{name}",
        "process_group": (group, "default_pg" if group == "0" else "undefined"),
        "collective_seq_id": number,
        "state": "completed" if done else "scheduled",
        "retired": done,
        "time_created_ns": (START + number) * 10**9,
        "input_sizes": [[size]],
        "input_dtypes": ["Float"],
        "frames": [
            {"name": name, "filename": "/env/site-packages/torch/distributed/distributed_c10d.py", "line": 9},
            {"name": "step", "filename": "/work/train.py", "line": line},
        ],
        **more,
    }


def write(folder, calls_of_rank, groups=None, as_json=False):
    """A rank whose calls are None leaves no record."""
    groups = {"0": range(len(calls_of_rank)), **(groups or {})}
    config = {name: {"ranks": str(list(ranks))} for name, ranks in groups.items()}
    folder.mkdir(exist_ok=True)
    for rank, calls in enumerate(calls_of_rank):
        if calls is not None:
            entries = [{"record_id": order, **entry} for order, entry in enumerate(calls)]
            record = {"version": "2.10", "pg_config": config, "pg_status": {}, "entries": entries}
            (folder / f"trace_{rank}").write_bytes(json.dumps(record).encode() if as_json else pickle.dumps(record, 2))
    return folder
