"""A failed step is mended and run again, from the real command, whatever the backend."""

import json

STUDY = """\
slice: 10m
steps:
  prepare:
    gpus: 0
    command: echo 10 > tokens
  train:
    after: prepare
    sweep: {N: 1..2}
    command: sh train.sh
  evaluate:
    after: train
    command: cat model-1 model-2
"""
TRAIN = 'echo $(($(cat tokens) * N)) > "model-$N"\n'


def mend_a_failed_step(live, terminal, *flags):
    (terminal.folder / "study.yaml").write_text(STUDY)
    (terminal.folder / "train.sh").write_text(f'[ "$N" = 1 ] || exit 3\n{TRAIN}')
    made = json.loads(terminal.run("run", "--file", "study.yaml", "--snapshot", "--json", *flags))
    pipeline, evaluate = f"pipeline:{made['id']}", made["steps"][-1]["job"]

    waiting = terminal.start("wait", pipeline, "--timeout", "100s")
    advice = waiting.communicate(timeout=120)[1]
    assert (waiting.returncode, live.runs(evaluate)) == (125, []), advice

    (terminal.folder / "train.sh").write_text(TRAIN)
    assert terminal.run(*advice.split("`")[1].split()[1:], "--snapshot") == "Submitted 1 job again.\n"
    terminal.run("wait", pipeline, "--timeout", "100s")
    assert terminal.run("logs", f"portal:{evaluate}").split()[-2:] == ["10", "20"]
