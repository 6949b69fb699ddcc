"""Which commands leave their shell nothing to do but wait."""

import pytest

from scheduling.backends.one_program import is_one_program


@pytest.mark.parametrize(
    "command",
    [
        "python train.py --lr 0.1\n",
        "python main.py eval .",
        "SEED=1 NAME='a b' ./train.sh >log 2>&1 </dev/null",
        '"$HOME/venv/bin/python" -c \'import a; a.b() # c\' "x && y" z\\;',
        "torchrun \\\n  train.py",
        "cd ~/code && export A=1; python train.py",
    ],
)
def test_one_program(command):
    assert is_one_program(command)


@pytest.mark.parametrize(
    "command",
    [
        *(f"a.py{operator}b.py" for operator in (" && ", "||", ";", "\n", " | ", " & ")),
        *("a.py $(b.py)", 'a.py "$(b.py)"', "a.py `b.py`", "(a.py)", "a.py <<END", "a.py # it's\nb.py # '"),
        *("exec a.py", "A=1 exec a.py", ">log exec a.py", ". ./steps.sh", "eval 'a; b'", "$RUN a.py"),
        *("cd $(a.py) && b.py", "cd here && a.py && b.py", "a.py 'open", "a.py \\", "A=1", ""),
    ],
)
def test_anything_else(command):
    assert not is_one_program(command)
