"""What the commands do, as functions. The command line and the pytest plugin are built on these.

Most take a project, or its folder, first. None prints anything, and all work inside a running event loop, as in a
notebook. A wrong setup raises `proctor.SetupError`. What they do is logged to the logger "proctor".
"""

# Each function imports its feature when it is called, so that no command waits for the code of the others to load.

import logging

from proctor.api.analysis import (
    audit,
    compare,
    export_board,
    find_run,
    judge_pairwise,
    plan,
    plan_for_size,
    serve_board,
    show,
    show_beside_base,
    worst_trial,
)
from proctor.api.calibration import (
    calibrate,
    calibrate_table,
    collect_labels,
    save_label,
    unlabelled_replies,
    weekly_queue,
)
from proctor.api.ci import ci_artifacts, ci_comment, ci_init, ci_push, ci_run, ci_top_up
from proctor.api.curation import (
    add_checks,
    candidates,
    check_candidate,
    decide,
    drop,
    edit,
    find_candidates,
    generate,
    import_cases,
    keep,
    pin,
    relabel,
    run_kept,
    sample,
    score_traces,
)
from proctor.api.projects import (
    cases_in_file,
    find_agents,
    find_project,
    init,
    lint,
    lint_async,
    list_suites,
    new_project,
    open_project,
    suite_schema,
)
from proctor.api.prompts import ablate, promote, prompt_diff, prompt_failures, prompt_log, roll_back
from proctor.api.running import accept, gate, gate_async, merge, rescore, run, run_async, sweep, watch
from proctor.api.why import why

__all__ = [
    "ablate", "accept", "add_checks", "audit", "calibrate", "calibrate_table", "candidates", "cases_in_file",
    "check_candidate", "ci_artifacts", "ci_comment", "ci_init", "ci_push", "ci_run", "ci_top_up", "collect_labels",
    "compare", "decide",
    "drop", "edit", "export_board", "find_agents", "find_candidates", "find_project", "find_run", "gate", "gate_async",
    "generate", "import_cases", "init", "judge_pairwise", "keep", "lint", "lint_async", "list_suites", "merge",
    "new_project", "open_project", "pin", "plan", "plan_for_size", "promote", "prompt_diff", "prompt_failures",
    "prompt_log", "relabel", "rescore", "roll_back", "run", "run_async", "run_kept", "sample", "save_label",
    "score_traces", "serve_board", "show", "show_beside_base", "suite_schema", "sweep", "unlabelled_replies", "watch",
    "weekly_queue", "why", "worst_trial",
]  # fmt: skip

logging.getLogger("proctor").addHandler(logging.NullHandler())
