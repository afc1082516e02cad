"""The examples on a page of the manual."""

import re


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run_page(page):
    """The names that the examples define."""
    namespace = {"__name__": "__main__"}
    for block in examples(page):
        exec(compile(block, page.name, "exec"), namespace)
    return namespace
