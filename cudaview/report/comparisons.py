"""Words for an array that has been held against a reference, or searched for NaN and Inf."""

from __future__ import annotations

from collections.abc import Sequence

from cudaview.model.arrays import LAST_STOP, Array, number_text
from cudaview.model.comparisons import Along, Comparison, Mismatch, Region
from cudaview.text import ranges


def comparison_lines(array: Array, against: str, found: Comparison) -> list[str]:
    """The first line is the verdict, and the rest say what the mismatches share, and give the first of them."""
    count, (rtol, atol) = found.region.count, found.tolerance
    within = f" within rtol {rtol:g}, atol {atol:g}" if (rtol or atol) and found.absolute else ""
    if count:
        verb = (
            f"changed since the {LAST_STOP}" if against == LAST_STOP else f"differ{'s' * (count == 1)} from {against}"
        )
        lines = [f"{count:,} of {array.count:,} {verb}{where(found.region, array)}."]
    elif against == LAST_STOP and not within:
        lines = [f"None of {array.count:,} has changed since the {LAST_STOP}."]
    else:
        lines = [f"All {array.count:,} match {against}{within or ' exactly'}."]
    lines += filter(
        None, [_in_common(found), _largest(array, found), listed(array, found.first, count, against) if count else ""]
    )
    return lines + [f"{found.shared_nans:,} are NaN in both."] * bool(found.shared_nans)


def not_finite_lines(array: Array, region: Region, first: Sequence[Mismatch]) -> list[str]:
    if not region.count:
        return [f"All {array.count:,} are finite."]
    verdict = f"{region.count:,} of {array.count:,} {'is' if region.count == 1 else 'are'} NaN or Inf"
    return [f"{verdict}{where(region, array)}.", listed(array, first, region.count)]


def listed(array: Array, first: Sequence[Mismatch], count: int, against: str = "") -> str:
    def one(each: Mismatch) -> str:
        digits = next((n for n in range(6, 18) if number_text(each.value, n) != number_text(each.reference or 0, n)), 6)
        wanted = "" if each.reference is None else f", {instead(against)} {number_text(each.reference, digits)}"
        return f"{array.name_of(each.position)} is {number_text(each.value, digits if wanted else 6)}{wanted}"

    return "; ".join(map(one, first)) + ("; …" if count > len(first) else ".")


def instead(against: str) -> str:
    return "and was" if against == LAST_STOP else "not"


def _in_common(found: Comparison) -> str:
    if found.region.count > 1 and found.not_finite == found.region.count:
        return "They are all NaN or Inf."
    if found.constant is not None:
        return f"They are all {number_text(found.constant)}."
    if found.factor is not None:
        return f"Each is {found.factor:.4g} times its reference."
    return found.rounding and f"They are all within rounding for {found.rounding}."


def _largest(array: Array, found: Comparison) -> str:
    errors = (("absolute", found.absolute), ("relative", found.relative))
    parts = [
        f"{kind} {number_text(error.size, 3)} at {array.name_of(error.position)}" for kind, error in errors if error
    ]
    return f"Largest error{', NaN and Inf aside' * bool(found.not_finite)}: {', '.join(parts)}." if parts else ""


def where(region: Region, array: Array) -> str:
    """Gives the end of a sentence, as in `: columns 16 to 19 of every row`. It is empty if there is no pattern."""
    if region.triangle:
        return f", all {region.triangle} the diagonal"
    # Scattered elements also leave some indices out.
    along = [
        each
        for each in region.along
        if region.is_full
        or isinstance(each.indices, range)
        or 4 * each.count <= min(region.count, array.shape[each.axis])
    ]
    if not along or region.count == 1:
        return ""
    rank, named = len(array.shape), {each.axis: each for each in along}
    parts = [_indices(named[axis], rank) for axis in sorted(named, reverse=True)]
    if region.is_full and rank == 2 and list(named) == [1]:
        parts.append("every row")
    elif region.is_full and rank > 1 and rank - 1 not in named:
        parts.insert(0, "all")
    tiles = next((each.tiles for each in along if each.tiles), ())
    either = " or ".join(filter(None, [", ".join(map(str, tiles[:-1])), *map(str, tiles[-1:])]))
    tail = f" (the last tile, if tiles have {either})" if tiles else ""
    return f"{': ' if region.is_full else ', all in '}{' of '.join(parts)}{tail}"


def _indices(along: Along, rank: int) -> str:
    indices, nouns = along.indices, {rank - 1: "element" if rank == 1 else "column", rank - 2: "row"}
    noun = nouns.get(along.axis, "index" if along.count == 1 else "indice") + "s" * (along.count > 1)
    axis = "" if along.axis in nouns else f" on axis {along.axis}"
    if isinstance(indices, range) and len(indices) > 2:
        steps = f" in steps of {indices.step}" if indices.step > 1 else ""
        return f"{noun} {indices.start} to {indices[-1]}{steps}{axis}"
    listing = ranges(indices)
    if along.count > len(indices):
        listing = f"{listing.partition(' and ')[0]} and so on, {along.count:,} in all"
    return f"{noun} {listing}{axis}"
