"""The comparison's figures, as tables and as a chart."""

import math
import statistics

Figures = dict[str, float]
BySubject = dict[str, list[Figures]]
Runs = dict[str, BySubject]  # by data

STEAL = "time taken by the host, %"
CHARTED = ["create", "create+fsync", "cold list+stat", "cold read, name order", "cold read, tar"]
CHARTED += ["warm read", "cold random read", "rm -r"]
COLOURS = ["#0b5cad", "#5aa9e6", "#b0b0b0", "#333333", "#2e8b57", "#9acd8c", "#e08e0b", "#b5446e"]
COLOURS += ["#7a5cc0"]


def values_of(runs: list[Figures], figure: str) -> list[float]:
    return [each[figure] for each in runs if figure in each]


def medians(subjects: BySubject, figure: str) -> Figures:
    values = {name: values_of(runs, figure) for name, runs in subjects.items()}
    return {name: statistics.median(each) for name, each in values.items() if each}


def shown(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def print_tables(runs: Runs) -> None:
    """A peer's median is followed by packfs's over it."""
    for data, subjects in runs.items():
        print(f"\n| {data} | {' | '.join(subjects)} | spread |")
        print("| --- " * (len(subjects) + 2) + "|")
        for figure in dict.fromkeys(name for each in subjects.values() for name in each[0]):
            median = medians(subjects, figure)
            cells = {name: shown(value) for name, value in median.items()}
            for name in median:
                if "packfs" in median and name not in ("packfs", "packfs ro") and figure != STEAL:
                    cells[name] += f" ({median['packfs'] / median[name]:.2f})"
            ours = values_of(subjects.get("packfs", []), figure)
            spread = f"{(max(ours) - min(ours)) / median['packfs']:.0%}" if any(ours) else ""
            row = [figure, *(cells.get(name, "") for name in subjects), spread]
            print(f"| {' | '.join(row)} |")


def draw_chart(subjects: BySubject) -> str:
    """Bars on a logarithmic scale, to either side of ext4's rate."""
    middle, per_doubling, bar = 560, 45, 12
    shapes = []
    top = 40
    for figure in CHARTED:
        median = medians(subjects, figure)
        shapes.append(f'<text x="10" y="{top + 10}" font-weight="bold">{figure}</text>')
        for name, colour in zip(subjects, COLOURS, strict=False):
            if name not in median or name == "ext4":
                continue
            ratio = median[name] / median["ext4"]
            width = per_doubling * math.log2(ratio)
            left, right = middle + min(width, 0), middle + max(width, 0)
            shapes.append(
                f'<rect x="{left:.0f}" y="{top}" width="{abs(width):.0f}" height="{bar - 2}" '
                f'fill="{colour}"/>'
                f'<text x="{right + 4:.0f}" y="{top + 9}">{name} {ratio:.2f}</text>'
            )
            top += bar
        top += bar
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="800" height="{top}" '
        'font-family="sans-serif" font-size="11">\n'
        '<rect width="100%" height="100%" fill="white"/>\n'
        f'<text x="{middle}" y="20" text-anchor="middle">slower | rate against ext4, '
        f'logarithmic | faster</text>\n<path d="M{middle} 30V{top}" stroke="black"/>\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )
