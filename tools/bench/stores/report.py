# SPDX-License-Identifier: Apache-2.0
"""Gathering samples, and showing them as tables, JSON and a chart."""
import html
import math
import statistics
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Row:
    """Samples of one measure for several cases. `subject` is set against the least of the rest."""

    unit: str
    subject: str
    cases: dict[str, list[float]] = field(default_factory=dict)

    def median(self, case: str) -> float:
        return statistics.median(self.cases[case])

    def rival(self) -> str:
        return min((case for case in self.cases if case != self.subject), key=self.median, default="")

    def ratio(self) -> float:
        return self.median(self.rival()) / self.median(self.subject)


@dataclass
class Table:
    title: str
    rows: dict[str, Row] = field(default_factory=dict)

    def add(self, row: str, case: str, value: float, unit: str = "ms") -> None:
        """The first case of a row is its subject."""
        self.rows.setdefault(row, Row(unit, case)).cases.setdefault(case, []).append(value)

    def show(self) -> None:
        print(f"\n{self.title}")
        for name, row in self.rows.items():
            print(
                f"  {name}" + (f": {row.rival()} / {row.subject} = {row.ratio():.2f}" if row.rival() else "")
            )
            for case, values in row.cases.items():
                spread = f"({number(min(values))} to {number(max(values))})" if len(values) > 1 else ""
                print(f"    {case:34}{number(row.median(case)):>9} {row.unit:6}{spread}", flush=True)

    def to_json(self) -> dict[str, Any]:
        return {
            name: {
                "unit": row.unit,
                "subject": row.subject,
                "samples": row.cases,
                "medians": {case: row.median(case) for case in row.cases},
                "ratio": row.ratio() if row.rival() else None,
            }
            for name, row in self.rows.items()
        }


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def chart(table: Table, note: str) -> str:
    """A bar for each case, on a logarithmic scale, since the slowest takes a thousand times as long."""
    colours = ["#0b7a53", "#5f6b7a", "#8e99a8", "#bcc4ce"]
    left, width, bar, gap = 190, 480, 13, 12
    medians = [row.median(case) for row in table.rows.values() for case in row.cases]
    low, high = math.floor(math.log10(min(medians))), math.ceil(math.log10(max(medians)))
    cases = list(dict.fromkeys(case for row in table.rows.values() for case in row.cases))
    bottom = 62 + sum(len(row.cases) * bar + gap for row in table.rows.values())

    def x_of(value: float) -> float:
        return left + width * (math.log10(value) - low) / (high - low)

    def text(x: float, y: float, words: str, more: str = "") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" {more}>{html.escape(words)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{bottom + 44}" '
        'font-family="sans-serif" font-size="11" fill="#1f2933">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(12, 22, f"{table.title}: milliseconds, less is better", 'font-size="14" font-weight="bold"'),
        text(12, bottom + 34, note, 'fill="#5f6b7a"'),
    ]
    for index, case in enumerate(cases):
        parts += [
            f'<rect x="{left + 110 * index}" y="36" width="10" height="10" fill="{colours[index % 4]}"/>',
            text(left + 110 * index + 14, 45, case),
        ]
    for power in range(low, high + 1):
        parts += [
            f'<path d="M{x_of(10 ** power):.0f} 56V{bottom}" stroke="#e4e7eb"/>',
            text(x_of(10**power), bottom + 13, number(10**power), 'text-anchor="middle"'),
        ]

    y = 62
    for name, row in table.rows.items():
        parts += [
            text(left - 10, y + 22, name, 'text-anchor="end" font-size="12"'),
            text(
                left - 10,
                y + 37,
                f"{row.ratio():.1f}x",
                f'text-anchor="end" fill="{colours[0]}" ' 'font-size="12" font-weight="bold"',
            ),
        ]
        for case in row.cases:
            end = x_of(row.median(case))
            parts += [
                f'<rect x="{left}" y="{y}" width="{end - left:.0f}" height="{bar - 2}" '
                f'fill="{colours[cases.index(case) % 4]}"/>',
                text(end + 4, y + 10, number(row.median(case))),
            ]
            y += bar
        y += gap
    return "\n".join(parts + ["</svg>", ""])
