"""examples/nightly, night after night."""

import json
import re
import sys

from support.builds import copy_examples
from support.processes import attempt


def test_a_slower_night_fails_until_it_is_accepted(tmp_path):
    project = copy_examples(tmp_path / "examples", "board", "small", "nightly")

    def night(status, *words):
        attempt(sys.executable, project / "nightly.py", *words, cwd=tmp_path).expect(status)

    night(0, "--label=1")
    workflow = (project / "nightly.yml").read_text()
    for path in re.findall(r"examples/[\w/.*-]+", workflow):
        assert list(tmp_path.glob(path)), path

    source = tmp_path / "examples/small/signal.c"
    waste = "for (volatile int i = 0; i < 9; i++) {}\n    older = old;"
    source.write_text(source.read_text().replace("older = old;", waste))
    night(1, "--label=2")
    comparison = json.loads((project / "build/reports/night.json").read_bytes())
    assert comparison["causes"][0]["name"] == "filter_sample"
    night(1, "--label=3")
    night(0, "--label=4", "--accept")

    history = (project / "state/history.jsonl").read_text().splitlines()
    assert [json.loads(line)["passed"] for line in history] == [True, False, False, True]
