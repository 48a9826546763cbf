"""promtool's tests of the rules, as a ruler would run them that adds a label, or evaluates in another order."""

import random
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from site_processes import SHIPPED

ROLLOUTS = "  - name: decodewatch-rollouts\n"


@dataclass(frozen=True)
class Variant:
    has_label: bool = False
    # "reversed", or the seed of a shuffle.
    order: str | None = None

    def __str__(self) -> str:
        return f"{'a' if self.has_label else 'no'} label added, order {self.order or 'as shipped'}"


QUICK = [Variant(has_label=True, order="reversed")]
ALL = [Variant(), Variant(has_label=True), *QUICK, *(Variant(order=f"shuffled-{seed}") for seed in range(3))]


def split(text: str, start: str) -> tuple[str, list[str]]:
    head, *items = re.split(f"^(?={start})", text, flags=re.MULTILINE)
    return head, items


def with_label(text: str) -> str:
    """Adds it to every rule, and to every alert that a test expects."""
    text = re.sub(r"(      - record: .*\n)", r"\1        labels: {ruler: a}\n", text)
    return text.replace("labels: {severity:", "labels: {ruler: a, severity:")


def rules_for(tests: str, order: str | None) -> str:
    """The rules that a file tests. The rest would only take time."""
    head, groups = split((SHIPPED / "rules.yml").read_text(), "  - name: ")
    [rollouts] = [group for group in groups if group.startswith(ROLLOUTS)]
    if tests != "rollouts.test.yml":
        return head + "".join(group for group in groups if group != rollouts)
    # The first two rules of the file give the target's labels and define the dashboard's link.
    first, findings = split(groups[0], "      - (?:record|alert): ")
    start, rules = split(rollouts, "      - (?:record|alert): ")
    if order == "reversed":
        rules.reverse()
    elif order:
        random.Random(order).shuffle(rules)
    return head + first + "".join(findings[:2]) + start + "".join(rules)


def test_files(name: str, order: str | None) -> list[str]:
    text = re.sub(r"group_eval_order: .*\n", "", (SHIPPED / name).read_text())
    if not order:
        return [text]
    # Each rule may now be an evaluation behind the next, so evaluations come more often. The test of a week leaves time.
    head, tests = split(text, "  - name: ")
    brief = [test for test in tests if "for a week" not in test]
    often = head.replace("evaluation_interval: 4m", "evaluation_interval: 30s")
    return [often + "".join(brief), head + "".join(test for test in tests if test not in brief)]


def run(promtool: Path, variant: Variant) -> list[str]:
    """Returns promtool's complaints."""
    complaints = []
    with tempfile.TemporaryDirectory() as folder:
        for name in ["rules.test.yml", "rollouts.test.yml"]:
            order = variant.order if name == "rollouts.test.yml" else None
            if variant.order and not order and not variant.has_label:
                continue
            for tests in test_files(name, order):
                for file, text in [("rules.yml", rules_for(name, order)), (name, tests)]:
                    Path(folder, file).write_text(with_label(text) if variant.has_label else text)
                command = [str(promtool), "test", "rules", name]
                result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
                if result.returncode:
                    complaints.append(f"{name}, {variant}:\n{result.stdout}{result.stderr}")
    return complaints
