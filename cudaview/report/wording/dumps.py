"""Words for a dump as a file."""

from __future__ import annotations

from cudaview.model.facts import dumps as facts
from cudaview.report.wording import advises, always, says
from cudaview.text import counted, size_in_words

_FLAWS = {
    facts.Flaw.NO_DEVICES: "It has no table of devices.",
    facts.Flaw.EMPTY_DEVICES: "Its table of devices describes no SM, warp or lane.",
    facts.Flaw.GROWING: "It has grown while it was being read.",
    facts.Flaw.SHRANK: "It has become shorter, or has gone, while it was being read.",
}


def _bytes_missing(cut: facts.BytesMissing) -> str:
    whole, missing = f"at least {cut.whole:,}" if cut.at_least else f"{cut.whole:,}", cut.whole - cut.size
    share = f"{100 * missing / cut.whole:.3g}%"
    return f"The file has {cut.size:,} bytes of {whole}: {counted(missing, 'byte')} ({share}) are missing."


says(facts.BytesMissing, _bytes_missing)
says(
    facts.HeaderUnfinished,
    lambda cut: f"The file has {cut.size:,} bytes, and its header was never finished, so the whole size is not known.",
)
says(
    facts.EndsInZeros,
    lambda cut: f"The file has {cut.size:,} bytes, but it ends in zeros where its table of sections should be.",
)
says(
    facts.SectionsCut,
    lambda cut: f"The file ends {size_in_words(cut.missing)} before the end of {counted(cut.sections, 'section')}.",
)
says(facts.WrongHeaderSize, lambda header: f"Its section headers claim {header.size} bytes each, not 64.")
says(facts.TooManySections, lambda many: f"It claims {many.claimed:,} sections. The limit is {many.limit:,}.")
says(
    facts.UnsoundTable,
    lambda table: (
        f"Section {table.section}, a {table.kind} table, claims {table.size:,} bytes in rows of {table.row_size:,}."
    ),
)
says(facts.OrphanTable, lambda table: f"A {table.kind} table belongs to no {table.parent}, so threads may be missing.")
says(facts.Flawed, lambda flawed: _FLAWS[flawed.flaw])
says(facts.OpenForWriting, lambda writer: f"Process {writer.pid} has it open for writing.")
says(
    facts.NoRoomToUnpack,
    lambda room: (
        f"It needs at least {size_in_words(room.needed)}, and {room.folder} has {size_in_words(room.free)} free."
    ),
)
says(facts.Unreadable, lambda unreadable: f"It cannot be read: {unreadable.reason}.")
says(facts.NoDisassembler, lambda _: "nvdisasm is not on PATH.")
says(facts.ReadInPart, lambda _: "The other findings rest only on what had been read by then.")
says(facts.NoVerdictRecorded, lambda trace: f"No verdict was recorded in this trace of {counted(trace.steps, 'step')}")

advises(facts.OpenBesideDump, lambda core, face: f"Open it beside its GPU dump: {core.command}")
advises(facts.Unpack, lambda packed, face: f"To unpack it for good: {packed.command} > gpu.core")
advises(facts.CheckPermissions, always("Check its permissions."))
