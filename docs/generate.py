"""Rewrite the generated parts of the manual, and study.schema.json: `python -m docs.generate`.

A page marks a part with `<!-- generated: MODULE.FUNCTION -->` and `<!-- end -->`, each on a line of its own. That
function, in docs/generators/, takes no arguments and returns the Markdown that belongs between them.
"""

import json
import re
from importlib import import_module
from pathlib import Path

from docs.generators.json_schema import json_schema

PART = re.compile(r"^(<!-- generated: (\w+)\.(\w+) -->)$.*?^(<!-- end -->)$", re.MULTILINE | re.DOTALL)


def regenerated(text: str) -> str:
    def rewrite(part: re.Match[str]) -> str:
        opening, module, function, closing = part.groups()
        markdown = getattr(import_module(f"docs.generators.{module}"), function)()
        return f"{opening}\n\n{markdown.strip()}\n\n{closing}"

    return PART.sub(rewrite, text)


if __name__ == "__main__":
    schema = json.dumps(json_schema(), indent=1) + "\n"
    Path(__file__).with_name("study.schema.json").write_text(schema, encoding="utf-8", newline="\n")
    for page in sorted(Path(__file__).parent.rglob("*.md")):
        text = page.read_text(encoding="utf-8")
        if (fresh := regenerated(text)) != text:
            page.write_text(fresh, encoding="utf-8", newline="\n")
            print(f"Rewrote {page}")
