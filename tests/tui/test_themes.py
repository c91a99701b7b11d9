import pytest
from rich.color import Color

from cudaview.errors import CudaviewError
from cudaview.tui import theme

OWN = 'dark: no\ncolors:\n  accent: "#123456"\n  faulted: red\n  text: "#abc"\n'


def luminance(color):
    linear = [
        v / 12.92 if v <= 0.04045 else ((v + 0.055) / 1.055) ** 2.4 for v in Color.parse(color).triplet.normalized
    ]
    return sum(weight * value for weight, value in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


@pytest.mark.parametrize("name", ["dark", "light", "colorblind"])
def test_built_in_themes_are_whole_and_legible(name):
    colors = theme.load(name).colors
    assert colors.keys() == theme.load("dark").colors.keys()
    for role in colors.keys() - {"background", "bar", "selection", "border", "exited", "occupancy"}:
        darker, lighter = sorted(map(luminance, (colors[role], colors["background"])))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, role


@pytest.mark.parametrize(
    "saved",
    [OWN.encode(), OWN.encode("utf-8-sig"), OWN.encode("utf-16"), OWN.replace("\n", "\r\n").encode()],
    ids=["plain", "bom", "utf-16", "crlf"],
)
def test_a_users_theme_fills_its_gaps_from_a_built_in_one(tmp_path, saved):
    folder = tmp_path / "xdg_config_home/cudaview/themes"
    folder.mkdir(parents=True)
    (folder / "mine.yaml").write_bytes(saved)
    mine = theme.load("mine")
    changed = {"accent": "#123456", "faulted": "#800000", "text": "#aabbcc"}
    assert (mine.dark, mine.colors) == (False, theme.load("light").colors | changed)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ":1: a theme needs `colors:`"),
        ("colors:\n  accent: #123456\n", ":2: `accent` has no colour. A bare # starts a comment"),
        ("colors:\n  accent: blurple\n", ":2: `blurple` is not a colour"),
        ("colors:\n\taccent: red\n", ":2: not valid YAML: indent with spaces"),
        ("colors:\n  text: red\n  text: blue\n", ":3: `text` is given twice"),
        ("colors: {}\nextend: dark\n", ":2: unknown key `extend`. Did you mean `extends`?"),
        ("colors: {}\nextends: night\n", ":2: no built-in theme"),
        ("colors: {}\nversion: 2\n", "Upgrade cudaview"),
        ("colors: &a {text: *a}\n", "nested more than 32"),
        ("```yaml\ncolors: {}\n```\n", "remove the ``` lines"),
        ("name:\u00a0mine\ncolors: {}\n", "no-break spaces"),
        ("[" * 5000, "nested more than 32"),
    ],
)
def test_a_bad_theme_names_its_line_and_cause(tmp_path, text, message):
    (tmp_path / "t.yaml").write_text(text)
    with pytest.raises(CudaviewError) as caught:
        theme.load(str(tmp_path / "t.yaml"))
    assert message in str(caught.value)
