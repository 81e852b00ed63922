"""What `explain()` gives."""

from __future__ import annotations

import html
import itertools
import linecache
import os
from collections.abc import Sequence

from warpfold.arrays.libraries import LazyLibrary
from warpfold.fusing.rehearsal import Line, Rehearsal
from warpfold.graph.nodes import postorder, walk
from warpfold.graph.ops import Node
from warpfold.plan.cpu import explain as cpu_words
from warpfold.plan.explain import Summary, in_bytes
from warpfold.plan.planner import lowered
from warpfold.plan.schedule import Schedule
from warpfold.runtime.program import plan_for
from warpfold.staging.staged import Staged

# Longer lines are cut, so that their notes stay on a terminal's screen.
_WIDEST_SOURCE = 72


class Explanation(str):
    """Text that shows as it is in a terminal or a notebook.

    Attributes:
        details: The same, with how each pass is tiled and split.
    """

    details: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self)}</pre>"


def explain(rehearsal: Rehearsal) -> Explanation:
    lazy = list(filter(None, (_lazy_text(staged) for staged, _ in rehearsal.runs)))
    runs = [] if lazy else [_planned(*run) for run in rehearsal.runs]
    whole = Summary(
        runs[0][0].device if runs else "the cpu",
        [step for summary, _ in runs for step in summary.steps],
        max((summary.temporary_bytes for summary, _ in runs), default=0),
    )
    passes: dict[Line, set[int]] = {}
    each = ((jobs, lines) for summary, lines in runs for jobs in summary.passes)
    for number, (jobs, lines) in enumerate(each, 1):
        for source in (x for job in jobs.stage_of for x in (job.root, *job.evaluated)):
            for line in lines.get(source, ()) if source.args else ():
                passes.setdefault(line, set()).add(number)
    ours, plain = (
        x + rehearsal.library_bytes for x in (whole.moved_bytes, rehearsal.recorded_bytes)
    )
    moved = f"it moves {in_bytes(ours)}, where the plain function moves about {in_bytes(plain)}"

    def text(*, with_tiling: bool) -> str:
        sections = [
            lazy or [whole.heading(), moved],
            _listing(rehearsal, passes),
            _advice(rehearsal),
            whole.lines(with_tiling=with_tiling),
        ]
        return "\n\n".join("\n".join(lines) for lines in sections if lines)

    explanation = Explanation(text(with_tiling=False))
    explanation.details = text(with_tiling=True)
    return explanation


def _lazy_text(staged: Staged) -> str | None:
    for library, held in staged.held.items():
        if isinstance(library, LazyLibrary):
            return library.explain(staged.call(staged.arrays), held)
    return None


def _planned(staged: Staged, lines: dict[Node, Line]) -> tuple[Summary, dict[Node, set[Line]]]:
    """A run's plan, and the source lines of the nodes in it."""
    if staged.placement is None:
        on_cpu = plan_for(staged.outputs)
        return cpu_words.summary(on_cpu), _lowered_lines(staged, lines, on_cpu.schedule)
    from warpfold.devices.program import GpuProgram
    from warpfold.plan.grid import explain as gpu_words

    device, plan = GpuProgram(staged.outputs, staged.placement).plan(staged.arrays)
    return gpu_words.summary(plan, device.name), _lowered_lines(staged, lines, plan.schedule)


def _lowered_lines(
    staged: Staged, lines: dict[Node, Line], schedule: Schedule
) -> dict[Node, set[Line]]:
    """Planning replaces groups, windows and order statistics, and so every node that uses one."""
    recorded = [x for x in walk(staged.outputs) if x in lines]
    forms = lowered([*staged.outputs, *recorded], schedule)[len(staged.outputs) :]
    known, found = set(forms), dict[Node, set[Line]]()
    for source, form in zip(recorded, forms, strict=True):
        for made in postorder([form], lambda x: [arg for arg in x.args if arg not in known]):
            found.setdefault(made, set()).add(lines[source])
    return found


def _listing(rehearsal: Rehearsal, passes: dict[Line, set[int]]) -> list[str]:
    """The source lines that did something to arrays, function by function, each with a note."""
    rows = []
    lines = sorted({*passes, *rehearsal.refusals, *rehearsal.demands})
    for (path, function), own in itertools.groupby(lines, lambda x: (x.path, x.function)):
        sources = {x: linecache.getline(path, x.number).rstrip().expandtabs(4) for x in own}
        indent = min(len(x) - len(x.lstrip()) for x in sources.values())
        shown = {x: _printable(source[indent:])[:_WIDEST_SOURCE] for x, source in sources.items()}
        rows.append(_printable(f"{function} in {os.path.basename(path)}:"))
        for line, source in shown.items():
            notes = [_numbered(sorted(passes[line]))] if line in passes else []
            notes += ["needs a value"] * (line in rehearsal.demands)
            notes += ["not compiled"] * (line in rehearsal.refusals)
            rows.append(
                f"{line.number:6}  {source:{max(map(len, shown.values()))}}  | {'; '.join(notes)}"
            )
    return rows


def _numbered(passes: Sequence[int]) -> str:
    listed = [*passes[:3], "...", passes[-1]] if len(passes) > 5 else passes
    return f"pass{'es' * (len(passes) > 1)} {', '.join(map(str, listed))}"


def _advice(rehearsal: Rehearsal) -> list[str]:
    rows = []
    for line, refusals in sorted(rehearsal.refusals.items()):
        for operation, remedy in refusals.items():
            rows += [f"  line {line.number}: {_printable(operation)}", f"    {remedy}"]
    rows = ["left to the arrays' own library:", *rows] if rows else []
    if numbers := sorted({line.number for line in rehearsal.demands}):
        rows += [
            f"Python needs a value on line {', '.join(map(str, numbers))}, which ends a pass.",
            "  Use np.where for `if`, or decide on the result, and later steps can share it.",
        ]
    return rows


def _printable(text: str) -> str:
    """Escapes control codes, which a terminal would obey."""
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in text)
