import pytest

from proctor.ci.contract import contract_problems
from proctor.project.project import Project
from tests.ci.lane_project import LANES, WORKFLOW, lay_out, with_setting
from tests.workspace import Workspace

GATE = "proctor gate --lane pull-request"
RUN = f"        run: {GATE}\n"
JOB_IF = "    if: github.event_name == 'pull_request'\n"
TYPES = "    types: [opened, synchronize, reopened, labeled]\n"
GITLAB = ".gitlab/proctor.yml"


def script(*lines, shell=None):
    setting = f"        shell: {shell}\n" if shell else ""
    return setting + "        run: |\n" + "".join(f"          {line}\n" for line in lines)


def errors(workspace):
    return [problem for problem in contract_problems(Project(workspace.root)) if not problem.warning]


def edited(workspace, old, new, file=WORKFLOW, lanes=LANES):
    lay_out(workspace, lanes).proctor("ci", "init", "--forge", "github" if file == WORKFLOW else "gitlab")
    assert old in workspace.read(file)
    workspace.write(file, workspace.read(file).replace(old, new, 1))
    return errors(workspace)


def assert_reported(workspace, found, said, on_line, file=WORKFLOW):
    lines = workspace.read(file).split("\n")
    assert any(said in one.message and one.file == file and on_line in lines[one.line - 1] for one in found), found


HARMFUL = [
    (RUN, "        run: echo skipped\n", "No workflow runs", "  pull-request:"),
    (RUN, f"        run: echo {GATE}\n", "No workflow runs", "  pull-request:"),
    (RUN, script(f"# {GATE}", "true"), "No workflow runs", "  pull-request:"),
    (RUN, script("cat <<EOF", GATE, "EOF"), "No workflow runs", "  pull-request:"),
    (GATE, "proctor run --smoke", "No workflow runs", "proctor run"),
    (GATE, "proctor gate --lane nightly", "also runs on pull_request", "--lane nightly"),
    (GATE, "proctor gate --lane pull", 'no lane "pull"', "--lane pull"),
    (GATE, "proctor -C ../elsewhere gate --lane pull-request", "No workflow runs", "  pull-request:"),
    (GATE, f"{GATE} orders", "narrowed", GATE),
    (GATE, f"{GATE} --only=late", "narrowed", GATE),
    (GATE, f"{GATE} --smoke", "narrowed", GATE),
    (GATE, f"{GATE} --tag billing", "narrowed by `--tag billing`", GATE),
    (GATE, f"{GATE} --kind refusal", "narrowed by `--kind refusal`", GATE),
    (GATE, f"{GATE} --failed", "narrowed", GATE),
    (GATE, f"{GATE} --shard 1/9", "narrowed", GATE),
    (GATE, f"{GATE} --recordings replay", "its own answers", GATE),
    (GATE, f"{GATE} --help", "cannot follow the argument", GATE),
    (GATE, GATE + " ${{ vars.MORE }}", "cannot follow the argument", GATE),
    (GATE, f"{GATE} --base HEAD", "base is replaced", GATE),
    (GATE, GATE + " --base ${{ github.sha }}", "base is replaced", GATE),
    (GATE, f"GITHUB_EVENT_NAME=push {GATE}", "replaces its base", GATE),
    (GATE, f"PROCTOR_IN_PROCESS=1 {GATE}", "the gate's own process", GATE),
    (JOB_IF, JOB_IF + "    env: {PROCTOR_IN_PROCESS: 1}\n", "the gate's own process", "PROCTOR_IN_PROCESS"),
    (GATE, f"{GATE} || true", "swallowed", GATE),
    (GATE, f"{GATE} || exit 0", "swallowed", GATE),
    (GATE, f"{GATE} || echo failed", "swallowed", GATE),
    (GATE, f"{GATE} && echo ok || echo bad", "lost", GATE),
    (GATE, f"{GATE} 2>&1 | tee log", "pipefail", GATE),
    (GATE, f"{GATE} &", "background", GATE),
    (GATE, f"({GATE}) || true", "cannot follow", GATE),
    (GATE, f"true || {GATE}", "only on a condition", GATE),
    (GATE, f"bash -c '{GATE}; true'", "cannot follow", GATE),
    (GATE, f"echo $({GATE})", "cannot follow", GATE),
    (GATE, "./scripts/evals.sh", "cannot follow `./scripts/evals.sh`", "evals.sh"),
    (GATE, "make evals", "cannot follow `make evals`", "make evals"),
    (RUN, script(f"! {GATE}"), "inverted", GATE),
    (RUN, script("set +e", GATE, "echo done"), "goes on after a failure", GATE),
    (RUN, script("set +e", GATE, "code=$?", "code=0", "exit $code"), "goes on after a failure", GATE),
    (RUN, script(GATE, "echo done", shell="bash {0}"), "goes on after a failure", GATE),
    (RUN, script("set +o pipefail", f"{GATE} | cat", shell="bash"), "pipefail", GATE),
    (RUN, script(f"{GATE} \\", "  || :", shell="bash"), "swallowed", GATE),
    (RUN, script(f"{GATE} && echo ok", "echo done"), "lost", GATE),
    (RUN, script(f"if {GATE}; then echo ok; fi"), "inside a condition", GATE),
    (RUN, script(f"case a in a) {GATE};; esac"), "inside a condition", GATE),
    (RUN, script(f"case a in (b) true;; a|c) {GATE};; esac"), "inside a condition", GATE),
    (RUN, script("if false; then", f"  {GATE}", "fi"), "inside a condition", GATE),
    (RUN, script('[ -z "$KEY" ] && exit 0', GATE), "can end the step", GATE),
    (RUN, script("trap 'exit 0' EXIT", GATE), "trap", GATE),
    (RUN, script("proctor() { true; }", GATE), "redefined", GATE),
    (RUN, script("git checkout main", GATE), "replaces the change", GATE),
    (RUN, script(GATE, shell="echo {0}"), "cannot follow the shell", GATE),
    (RUN, RUN + "        continue-on-error: true\n", "swallows", "continue-on-error"),
    (RUN, RUN + "        if: false\n", "never true", "if: false"),
    (RUN, RUN + "        if: failure()\n", "never true", "if: failure"),
    (RUN, RUN + "        if: steps.changes.outputs.bot == 'true'\n", "can skip", "steps.changes"),
    (JOB_IF, JOB_IF + "    continue-on-error: ${{ vars.SOFT }}\n", "swallows", "continue-on-error"),
    (JOB_IF, "    if: ${{ 1 == 2 }}\n", "never true", "1 == 2"),
    (JOB_IF, "    if: github.event_name == 'push' && vars.X\n", "never true", "vars.X"),
    (JOB_IF, "    if: contains(github.event.pull_request.labels.*.name, 'evals')\n", "can skip", "labels"),
    (JOB_IF, "    if: github.actor != 'dependabot[bot]'\n", "can skip", "dependabot"),
    ("  pull-request:\n", "  build: {steps: []}\n  pull-request:\n    needs: build\n", "as a success", "needs"),
    (TYPES, TYPES + "    paths: [prompts/**]\n", "path filter", "paths"),
    (TYPES, TYPES + "    paths-ignore: ['**.md']\n", "path filter", "paths-ignore"),
    (TYPES, TYPES + "    branches: [never]\n", "leaves out the branch main", "branches"),
    (TYPES, TYPES + "    branches-ignore: ['**']\n", "leaves out the branch main", "branches"),
    (TYPES, "    types: [labeled]\n", "opened", "types"),
    ("  pull_request:\n" + TYPES, "  issues:\n", "does not run on pull_request", "on:"),
    ("  pull_request:\n", "  pull_request_target:\n", "secrets", "pull_request_target"),
    ('cron: "17 3 * * *"', 'cron: "17 3 1 1 *"', "has the schedule", "cron"),
    ("== '17 3 * * *'", "== '0 0 * * 0'", "never true on schedule", "0 0 * * 0"),
    ("fetch-depth: 0", "fetch-depth: 1", "history", "fetch-depth"),
    ("fetch-depth: 0", "fetch-depth: 0\n          ref: main", "not of the change", "ref: main"),
    ("jobs:\n", "jobs:\n  : [\n", "not valid YAML", ""),
]


@pytest.mark.parametrize(("old", "new", "said", "on_line"), HARMFUL)
def test_a_harmful_edit_fails_at_its_line(workspace, old, new, said, on_line):
    assert_reported(workspace, edited(workspace, old, new), said, on_line)


HARMLESS = [
    ("name: Proctor", "# Ours\nname: Evals\nenv: {TZ: UTC}"),
    ("\non:\n", '\n"on":\n  workflow_dispatch:\n'),
    ("runs-on: ubuntu-latest", "runs-on: [self-hosted, linux]"),
    (
        "      - name: Install\n",
        "      - run: ./warm.sh || true\n        continue-on-error: true\n      - name: Install\n",
    ),
    (TYPES, ""),
    (TYPES, TYPES + "    branches: [main, 'release/**']\n"),
    (GATE, f"uv run --frozen {GATE}"),
    (GATE, f"timeout 30m python -m {GATE} --strict --concurrency 4 --json out.json"),
    (GATE, ".venv/bin/proctor -C . gate --lane='pull-request' > log 2>&1"),
    (GATE, GATE + " --base origin/${{ github.base_ref }}"),
    (GATE, f"{GATE} || exit 1"),
    (GATE, f"{GATE} || exit $?"),
    (GATE, GATE + " || { echo failed; exit 1; }"),
    (GATE, f"cd evals && {GATE} && echo ok"),
    (GATE, f"{GATE}  # never add || true"),
    (RUN, script("set -euo pipefail", f"{GATE} | tee log", "echo done")),
    (RUN, script(f"{GATE} | tee log", shell="bash")),
    (RUN, script("case a in a) (true);; (b) true;; esac", GATE)),
    (RUN, script("rm old.log || true", "if [ -f .env ]; then . .env; fi", "proctor gate \\", " --lane pull-request")),
    (RUN, script("set +e", GATE, "code=$?", "echo done", 'exit "$code"')),
    (RUN, "          LANE: pull-request\n" + script('proctor gate --lane "$LANE"')),
    (RUN, RUN + "        continue-on-error: false\n        if: always()\n"),
    (JOB_IF, "    if: ${{ github.event_name != 'schedule' }}\n"),
    (JOB_IF, '    if: contains(fromJSON(\'["pull_request", "push"]\'), github.event_name)\n'),
    (JOB_IF, "    needs: nightly\n    if: always() && github.event_name == 'pull_request'\n"),
    ("!github.event.repository.fork", "github.repository == 'shop/bot'"),
]


@pytest.mark.parametrize(("old", "new"), HARMLESS)
def test_a_harmless_edit_passes(workspace, old, new):
    assert edited(workspace, old, new) == []


def test_a_labelled_lane_needs_the_labeled_event(workspace):
    found = edited(workspace, TYPES, "", lanes=with_setting('label = "evals"'))
    assert_reported(workspace, found, "labeled", "pull_request:")


def test_an_advisory_lane_may_be_swallowed(workspace):
    assert edited(workspace, GATE, f"{GATE} || true", lanes=with_setting("advisory = true")) == []


ONE_LANE = '[lanes.pull-request]\non = "pull_request"\nsuites = ["orders", "safety"]\n'
CHECKOUT = {"uses": "actions/checkout@v7", "with": {"fetch-depth": 0}}


def by_hand(workspace, jobs, on="pull_request", name="ci"):
    workspace.write(f".github/workflows/{name}.yaml", {"on": on, "jobs": jobs})
    return errors(workspace)


def test_a_local_reusable_workflow_is_followed_and_one_elsewhere_is_named(workspace):
    lay_out(workspace, ONE_LANE)
    [problem] = by_hand(workspace, {"evals": {"uses": "shop/ci/.github/workflows/evals.yml@v1"}})
    assert "cannot follow the reusable workflow shop/ci" in problem.message
    by_hand(workspace, {"evals": {"uses": "./.github/workflows/inner.yaml", "with": {"lane": "pull-request"}}})
    for ending, count in (("", 0), (" || true", 1)):
        steps = [CHECKOUT, {"run": "proctor gate --lane ${{ inputs.lane }}" + ending}]
        assert len(by_hand(workspace, {"gate": {"steps": steps}}, "workflow_call", "inner")) == count


def test_an_external_lane_passes_but_not_in_silence(workspace):
    result = lay_out(workspace, ONE_LANE + "external = true").proctor("lint")
    assert result.code == 0
    assert "lint cannot check" in result.text


@pytest.mark.parametrize(("condition", "count"), [({"if": "!cancelled()"}, 0), ({}, 1)])
def test_shards_count_when_a_merge_always_follows(workspace, condition, count):
    shards = {"steps": [CHECKOUT, {"run": GATE + " --shard ${{ matrix.shard }}/4 --json shard.json"}]}
    merge = {"needs": "shards", "steps": [{"run": "proctor merge shards/*.json"}]} | condition
    assert len(by_hand(lay_out(workspace, ONE_LANE), {"shards": shards, "merge": merge})) == count


@pytest.mark.parametrize(
    ("ref", "command", "levels"),
    [
        ("main", "make test", []),
        ("${{ github.event.pull_request.head.sha }}", "make test", ["warning"]),
        ("main", "proctor run", ["error"]),
    ],
)
def test_pull_request_target_is_an_error_only_with_proctor(workspace, ref, command, levels):
    lay_out(workspace).proctor("ci", "init")
    steps = [{"uses": "actions/checkout@v7", "with": {"ref": ref}}, {"run": command}]
    by_hand(workspace, {"other": {"steps": steps}}, ["pull_request_target"])
    found = [one for one in contract_problems(Project(workspace.root)) if "secrets" in one.message]
    assert ["warning" if one.warning else "error" for one in found] == levels


def test_one_projects_step_does_not_count_for_another(workspace):
    workspace.commit()
    first, second = (lay_out(Workspace(workspace.root / name), ONE_LANE) for name in ("first", "second"))
    steps = [CHECKOUT, {"run": GATE, "working-directory": "first"}]
    first.write("../.github/workflows/ci.yml", {"on": "pull_request", "jobs": {"gate": {"steps": steps}}})
    assert errors(first) == []
    assert len(errors(second)) == 1


RULE = '$CI_MERGE_REQUEST_EVENT_TYPE != "merge_train"\n'


@pytest.mark.parametrize(
    ("old", "new", "said", "on_line"),
    [
        (GATE, f"{GATE} || true", "swallowed", GATE),
        (GATE, f"{GATE} --only late", "narrowed", GATE),
        (GATE, "./evals.sh", "cannot follow", "evals.sh"),
        (RULE, RULE + "      changes: [prompts/*]\n", "path filter", "changes"),
        (RULE, RULE + "      when: manual\n", "keeps it from running", "manual"),
        (RULE, RULE + "      when: never\n", "never true", "rules"),
        (RULE, "$CI_MERGE_REQUEST_LABELS =~ /evals/\n", "can skip", "LABELS"),
        ('"merge_request_event"', '"push"', "never true", "rules"),
        ("  image:", "  allow_failure: true\n  image:", "swallows", "allow_failure"),
        ('GIT_DEPTH: "0"', 'GIT_DEPTH: "0"\n    PROCTOR_IN_PROCESS: "1"', "own process", "PROCTOR_IN_PROCESS"),
        ('GIT_DEPTH: "0"', "GIT_DEPTH: 1", "history", "proctor-pull-request"),
    ],
)
def test_a_harmful_edit_on_gitlab_fails_at_its_line(workspace, old, new, said, on_line):
    assert_reported(workspace, edited(workspace, old, new, GITLAB), said, on_line, GITLAB)


def test_gitlab_follows_includes_and_references_and_says_that_it_cannot_see_the_schedule(workspace):
    assert (
        edited(workspace, f"    - {GATE}", f"    - !reference [.proctor-setup, before_script]\n    - {GATE}", GITLAB)
        == []
    )
    assert 'description "proctor nightly"' in workspace.proctor("lint").text
    workspace.write(".gitlab-ci.yml", workspace.read(".gitlab-ci.yml") + "proctor-pull-request: {allow_failure: true}")
    assert [problem.file for problem in errors(workspace)] == [".gitlab-ci.yml"]
    workspace.write(".gitlab-ci.yml", "test: {script: [pytest]}")
    assert len(errors(workspace)) == 2
