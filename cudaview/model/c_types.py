"""The sizes of the types that CUDA C++ and its usual libraries have built in."""

from __future__ import annotations

import re

_SIZES = {
    1: r"char|bool|u?int8_t|__nv_fp8_\w+|c10::Float8_\w+",
    2: r"short( int)?|u?int16_t|(__)?half|(__)?nv_bfloat16|(c10|at)::(Half|BFloat16)|cutlass::(half|bfloat16)_t",
    4: r"|int|float|u?int32_t|(__)?half2|(__)?nv_bfloat162",
    8: r"long( long)?( int)?|double|u?int(64|ptr)_t|s?size_t|ptrdiff_t|(float|u?int)2|.*\*",
    16: r"(float|u?int)4|double2",
}
INTEGER = re.compile(r"((un)?signed )?(char|short|int|long|long long)( int)?|unsigned|size_t|u?int(8|16|32|64)_t")


def size_of(c_type: str) -> int | None:
    """Gives the bytes of a plain type, which are its alignment too."""
    plain = re.sub(r"\b(const|volatile|unsigned|signed|__restrict__)\b|\bstd::", "", c_type).strip()
    return next((size for size, names in _SIZES.items() if c_type.strip() and re.fullmatch(names, plain)), None)


def pointee_size(pointer_type: str) -> int | None:
    return size_of(pointer_type.rpartition("*")[0])
