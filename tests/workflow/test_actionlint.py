"""The workflow of examples/nightly. `./dev test-workflow` installs actionlint and runs these."""

import pytest
from support.builds import EXAMPLES
from support.processes import attempt, run

WORKFLOW = EXAMPLES / "nightly/nightly.yml"


def test_the_workflow_passes():
    assert run("actionlint", WORKFLOW) == ""


@pytest.mark.parametrize(
    ("right", "wrong", "rule"),
    [
        ("runs-on:", "run-on:", "syntax-check"),
        ("inputs.accept", "inputs.acept", "expression"),
        ("restore-keys:", "restore-key:", "action"),
        ("17 2 * * *", "17 25 * * *", "events"),
        # Without ShellCheck, actionlint passes any script in silence.
        ('"$GITHUB_STEP_SUMMARY"', "$GITHUB_STEP_SUMMARY", "shellcheck"),
    ],
)
def test_a_broken_workflow_fails(tmp_path, right, wrong, rule):
    broken = tmp_path / "broken.yml"
    broken.write_text(WORKFLOW.read_text().replace(right, wrong))

    assert f"[{rule}]" in attempt("actionlint", broken).expect(1)
