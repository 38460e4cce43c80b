import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
SCENARIOS = {"o": 9, "s": 7, "d": 7, "c": 4, "j": 4}
"""How many known field failures there are of the optimiser, the serial link, the device, the config and the journal."""


def names_of_tests():
    texts = (path.read_text(encoding="utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    return {name for text in texts for name in re.findall(r"^\s*def (test_\w+)", text, re.MULTILINE)}


def test_every_hazard_names_tests_that_exist():
    table = (ROOT / "docs" / "safety.md").read_text(encoding="utf-8").partition("## Hazards")[2].partition("\n## ")[0]
    rows = [line for line in table.splitlines() if line.startswith("| ") and not line.startswith(("| Hazard", "| ---"))]
    named = [re.findall(r"`(test_\w+)`", row) for row in rows]
    assert len(rows) > 20
    assert all(named)
    assert {name for names in named for name in names} - names_of_tests() == set()


def test_every_known_field_failure_has_a_test_with_its_id():
    wanted = {f"{kind}{number}" for kind, count in SCENARIOS.items() for number in range(1, count + 1)}
    assert wanted - {word for name in names_of_tests() for word in name.split("_")[1:3]} == set()
