from io import StringIO

from scheduling.models import Job


def test_a_secret_is_stored_from_a_pipe_and_replaces_the_shells_variable(lab, gpuportal, monkeypatch):
    lab.fund_halves()
    monkeypatch.setattr("sys.stdin", StringIO("stored value\n"))
    monkeypatch.setenv("HF_TOKEN", "the shell's value")

    assert gpuportal(lab.bob, "secret", "set", "HF_TOKEN").code == 0
    assert "HF_TOKEN" in gpuportal(lab.bob, "secret").out
    gpuportal(lab.bob, "run", "--secret", "HF_TOKEN", "--", "train")
    lab.dispatch()

    [launch] = lab.cluster.launches.values()
    assert launch.environment["HF_TOKEN"] == "stored value"
    assert "HF_TOKEN" not in Job.objects.get().environment
    gpuportal(lab.bob, "secret", "delete", "HF_TOKEN")
    assert (
        "gpuportal secret set HF_TOKEN"
        in gpuportal(lab.bob, "run", "--secret", "HF_TOKEN", "--", "train").err
    )


def test_a_value_on_the_command_line_is_refused_without_repeating_it(lab, gpuportal):
    result = gpuportal(lab.bob, "secret", "set", "HF_TOKEN=hf_abcdefgh")

    assert (result.code, "hf_abcdefgh" in result.err) == (2, False)


def test_a_sweeps_credentials_stay_out_of_its_jobs_names(lab, gpuportal):
    gpuportal(lab.bob, "run", "--sweep", "API_KEY=aaaaaaaa,bbbbbbbb", "--sweep", "LR=1", "--", "train")

    assert [job.name for job in Job.objects.all()] == ["LR=1", "LR=1"]


def test_set_env_gives_a_queued_job_new_variables(lab, gpuportal):
    job = lab.submit(lab.bob, environment={"A": "1"})

    gpuportal(lab.bob, "set-env", job.pk, "--clean-env", "--env", "B=2")

    assert Job.objects.get().environment == {"B": "2"}
