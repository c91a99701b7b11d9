"""Words for the kernel log's Xid lines."""

from __future__ import annotations

from cudaview.catalogue.xids import XidClass, xid
from cudaview.model.facts import xids as facts
from cudaview.report.wording import advises, says

_BLAME = {
    XidClass.KERNEL: "This is most likely a bug in a kernel, and not a fault of the hardware.",
    XidClass.ENGINE: "It ends the program that was using that part of the GPU, and leaves other programs running.",
    XidClass.HARDWARE: "This is a fault of the hardware, and not a bug in your kernel.",
    XidClass.DRIVER: "This is a matter of the driver, the firmware or the hardware, and probably no bug in a kernel.",
    XidClass.NOTE: "By itself it shows no bug, and NVIDIA's catalogue asks for no action.",
    XidClass.UNKNOWN: "cudaview does not know this number.",
}
_ACTIONS = {
    XidClass.KERNEL: "To get the kernel and its line: cudaview catch COMMAND",
    XidClass.ENGINE: "Restart the program. If it comes back, give an administrator the output of: nvidia-bug-report.sh",
    XidClass.HARDWARE: "Take the GPU out of use, and give an administrator the output of: nvidia-bug-report.sh",
    XidClass.DRIVER: "Ask an administrator to run nvidia-bug-report.sh, and then: nvidia-smi --gpu-reset",
    XidClass.NOTE: "",
    XidClass.UNKNOWN: "Look it up at https://docs.nvidia.com/deploy/xid-errors/",
}
_OWN_BLAME = {
    8: "A kernel or a copy ran for too long, as on a GPU that drives a display. The driver or heat can do it too.",
    109: "The driver could not interrupt the GPU's work. A kernel that hangs, the driver or the hardware can do that.",
}


def _logged(logged: facts.XidLogged) -> str:
    line = logged.line
    reasons = f" ({', '.join(line.reasons)})" if line.reasons else ""
    return f"Xid {line.code} on GPU {logged.gpu}: {xid(line.code).meaning}{reasons}"


says(facts.XidLogged, _logged)
says(facts.FellOffTheBus, lambda _: "A GPU has fallen off the bus")
says(facts.XidProcess, lambda who: f"The driver names process {who.pid}{f' ({who.program})' if who.program else ''}.")
says(facts.XidAddress, lambda fault: f"The address is {fault.address:#x}.")
says(
    facts.FailsUnderMany,
    lambda many: (
        f"This GPU fails under unrelated programs ({', '.join(many.programs[:5])}): suspect it, and no kernel."
    ),
)
says(facts.XidBlames, lambda blames: _OWN_BLAME.get(blames.code) or _BLAME[xid(blames.code).kind])
advises(facts.ActOnXid, lambda act, face: _ACTIONS[xid(act.code).kind])
