from gpuportal.cli.shell.countdown import Countdown


def warnings(countdown, seconds):
    return {now: warning for now in seconds if (warning := countdown.warning(now))}


def test_each_warning_comes_once_and_again_after_an_extension():
    countdown = Countdown(12, slice_ends_at=1000)
    assert list(warnings(countdown, range(1100))) == [700, 940, 1000]
    assert (countdown.text(910), countdown.text(1000)) == ("1m 30s left", "past its slice")

    countdown.slice_ends_at = 2000
    assert "gpuportal extend 12" in warnings(countdown, range(1100, 1800))[1700]

    countdown.kill_at = 1860
    assert list(warnings(countdown, range(1800, 1860))) == [1800, 1830, 1850]


def test_a_spare_shell_has_no_slice_to_count_down():
    assert (Countdown(12).text(0), Countdown(12).warning(0)) == ("spare", "")
