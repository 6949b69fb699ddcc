from budgets.models import Deputy, Pool, StandingApproval
from tests.budgets.test_advice import has_asked


def test_a_standing_approval_is_set_used_and_ended(lab, gpuportal):
    lab.fund(lab.language, 8)
    said = "language grants at once up to 200 GPU-hours of h100 a month for each account.\n"
    assert gpuportal(lab.manager, "standing-approval", "--gpu-hours", 200).out == said
    assert gpuportal(lab.alice, "standing-approval").out == said
    assert "Granted at once" in gpuportal(lab.alice, "request", "--gpu-hours", 150, "So.").out
    assert "has 50 of its 200" in gpuportal(lab.alice, "request", "--gpu-hours", 100, "So.").out

    Pool.objects.create(name="a100", gpus=8)
    assert "Give --pool. There are: a100, h100." in gpuportal(lab.manager, "standing-approval", "--end").err
    assert gpuportal(lab.manager, "standing-approval", "language", "--pool", "h100", "--end").code == 0
    assert not StandingApproval.objects.exists()


def test_a_deputy_is_named_decides_and_is_ended(lab, gpuportal):
    asked = lab.ask(lab.bob, lab.vision)
    assert gpuportal(lab.director, "deputy", "sam").code == 2
    assert "2027-03-05" in gpuportal(lab.director, "deputy", "sam", "--last-day", "2027-03-05").out
    assert gpuportal(lab.sam, "approve", asked.pk).code == 0
    assert gpuportal(lab.director, "deputy", "sam", "--end").code == 0
    assert not Deputy.objects.exists()


def test_advice_links_to_the_form(lab, gpuportal):
    lab.fund(lab.language, 8)
    allocation = lab.fund(lab.chat, 6)
    lab.sleep("14d")
    has_asked(lab, lab.speech, 2)
    out = gpuportal(lab.manager, "advice").out
    assert "Move 750 GPU-hours from language/chat to language/speech" in out
    assert f"/allocations/{allocation.pk}/transfer/?to={lab.speech.pk}&gpu_hours=750" in out
    assert "Lab, in h100" in gpuportal(lab.alice, "advice", "lab").out
    assert "You manage no group" in gpuportal(lab.alice, "advice").err
