"""Words for an allocation of GPU memory that failed."""

from __future__ import annotations

from cudaview.model.facts import out_of_memory as facts
from cudaview.model.facts.out_of_memory import Shortage
from cudaview.report.wording import Face, advises, says
from cudaview.text import size_in_words

_WHO_USES = "To see who uses the GPU: nvidia-smi"
_USE_LESS = {
    "XLA": "Use a smaller batch. JAX takes 75% of the GPU. For more: XLA_PYTHON_CLIENT_MEM_FRACTION=.95 COMMAND",
    "ggml": "Put fewer layers on the GPU, or shorten the context: --n-gpu-layers N --ctx-size N",
    "NCCL": f"NCCL needs memory beside the framework's, so leave it some. {_WHO_USES}",
    "PyTorch": "Use a smaller batch, sequence or model. To see what holds the memory, call "
    "torch.cuda.memory._record_memory_history(), and at the failure torch.cuda.memory._dump_snapshot().",
}
_FOR_SHORTAGE = {
    Shortage.LARGER_THAN_GPU: "Check the shapes on that line for one that broadcasts, or work in chunks.",
    Shortage.COMPUTE_BUFFER: "Lower --ubatch-size or --ctx-size, or add --flash-attn. A pipeline keeps several copies.",
    Shortage.CAPPED: "Raise the limit that torch.cuda.set_per_process_memory_fraction() has set.",
    Shortage.HELD_BY_OTHERS: f"{_WHO_USES}. Then end that process, or pick another GPU with CUDA_VISIBLE_DEVICES.",
    Shortage.FRAGMENTED: "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True COMMAND",
    Shortage.REFUSED: "Watch the GPU's and the host's memory while it runs: nvidia-smi -l 1; free -h",
}


def _ran_out(out: facts.RanOutOfMemory) -> str:
    gpu = "The GPU" if out.device is None else f"GPU {out.device}"
    if not out.figures.asked:
        return f"{gpu} is out of memory" + (f", in {out.call}" if out.call else "")
    asked = out.figures.asked
    size = asked.printed if "iB" in asked.printed else size_in_words(asked.bytes)
    return f"{gpu} is out of memory: {out.figures.allocator} could not get {size}"


def _in_use(use: facts.MemoryInUse) -> str:
    figures, sentences = use.figures, []
    if figures.free and figures.total:
        sentences.append(f"{figures.free.printed} of its {figures.total.printed} were free.")
    if figures.allocated:
        sentences.append(f"This process had {size_in_words(figures.allocated.bytes)} in live arrays.")
    return " ".join(sentences)


def _why_short(why: facts.WhyShort) -> str:
    amount = size_in_words(why.amount)
    if why.holder:
        return f"Another process, {why.holder.pid}, holds {why.holder.size.printed} of it."
    return {
        Shortage.LARGER_THAN_GPU: "That one array is larger than the whole GPU, so freeing others cannot help.",
        Shortage.CAPPED: f"This process is allowed only {amount}.",
        Shortage.HELD_BY_OTHERS: f"{amount} is held by other processes, or by libraries beside the allocator.",
        Shortage.FRAGMENTED: f"The memory is fragmented: {amount} is reserved but unused, in pieces too small for it.",
        Shortage.REFUSED: "That should have been enough. Another process may have held it just then, or the host's "
        "own memory is short, as can happen on Windows and WSL.",
        Shortage.FULL: "The GPU is simply full of this process's own data.",
        Shortage.COMPUTE_BUFFER: "It is a compute buffer. Its size follows the batch and the context, not the layers.",
        Shortage.NO_FIGURES: "The message does not say who holds the memory.",
    }[why.shortage]


def _free_some(free: facts.FreeSomeMemory, face: Face) -> str:
    return _FOR_SHORTAGE.get(free.shortage) or _USE_LESS.get(
        free.allocator, f"Use a smaller batch, model or problem. {_WHO_USES}"
    )


says(facts.RanOutOfMemory, _ran_out)
says(facts.MemoryInUse, _in_use)
says(facts.WhyShort, _why_short)
advises(facts.FreeSomeMemory, _free_some)
