"""A struct's fields, from its source."""

import pytest

from cudaview.binary.structs import Headers, fields_of


def laid_out(source, size, c_type="P", loads=(), **others):
    files = {"/src/kernel.cu": source, **{f"/include/{name}.h": text for name, text in others.items()}}
    fields = fields_of(c_type, size, loads, Headers(["/src/kernel.cu"], lambda path: files.get(path, "")))
    return " ".join(f"{field.name}@{field.offset}" for field in fields)


@pytest.mark.parametrize(
    ("source", "size", "fields"),
    [
        ("struct P { char a; const float *__restrict__ b, c; /* int d; */ };", 24, "a@0 b@8 c@16"),
        (
            "struct P { int a = 1, b{2}; P() : a(3) { int x; } int f() const; static int s; long z; };",
            16,
            "a@0 b@4 z@8",
        ),
        ("struct B { using I = int64_t; short a; };\nstruct P : public B { int b; };", 8, "a@0 b@4"),
        ("struct B { using I = int64_t; I a; };\nstruct P : B { I b; };", 16, "a@0 b@8"),
        ("struct In { long a; char b; };\nstruct P { char c; In in; char d; };", 32, "c@0 in.a@8 in.b@16 d@24"),
        ("enum class K : char { A };\ntypedef long id;\nclass P { public: K k; id n[2]; };", 24, "k@0 n[0]@8 n[1]@16"),
        ("struct alignas(16) P { dim3 grid; };", 16, "grid.x@0 grid.y@4 grid.z@8"),
        ("struct P { int a; int b; };", 12, ""),
        ("struct P { int a : 3; int b; };", 8, ""),
        ("struct P { int a;\n#if X\n int b;\n#endif\n int c; };", 12, ""),
        ("struct P { union { int a; float b; }; int c; };", 8, ""),
        ("struct P { P again; };", 8, ""),
        ("struct P { char huge[9999][9999]; };", 8, ""),
        ("struct P { int a;", 8, ""),
    ],
)
def test_a_layout_is_given_only_if_it_has_the_right_size(source, size, fields):
    assert laid_out(source, size) == fields


def test_a_template_in_a_header():
    header = "namespace tk { template <typename T, int N> struct View { T *data; T fill[N]; }; }"
    assert laid_out('#include "view.h"', 16, "tk::View<short, 2>", view=header) == "data@0 fill[0]@8 fill[1]@10"


def test_the_kernels_own_loads_check_it():
    source = "struct P { float *p; int a, b; };"
    assert laid_out(source, 16, loads={(0, 8), (8, 8)}) == "p@0 a@8 b@12"
    assert laid_out(source, 16, loads={(4, 4)}) == ""


def test_the_fields_before_an_unknown_type_count_only_if_one_is_loaded():
    source = "struct P { float *p; Opaque state; int n; };"
    assert (laid_out(source, 48, loads={(0, 8)}), laid_out(source, 48)) == ("p@0", "")
