"""Run one page's Python examples, then check its claims: ``python run_page.py ROOT PAGE``.

Nothing of the package is imported before the examples, which so get only what they load themselves.
"""

import re
import sys
from pathlib import Path
from types import SimpleNamespace


def examples(page):
    text = page.read_text("utf-8")
    return re.findall(r"^```python\n(.*?)^```", text, flags=re.DOTALL | re.MULTILINE)


def main(root, name):
    printed = []

    def recording_print(*values, **options):
        printed.append(values)
        print(*values, **options)

    names = {"print": recording_print}
    for number, example in enumerate(examples(Path(root, name)), 1):
        exec(compile(example, f"{name}, example {number}", "exec"), names)

    from page_claims import CLAIMS

    CLAIMS[name](SimpleNamespace(**names, printed=printed))


if __name__ == "__main__":
    main(*sys.argv[1:])
