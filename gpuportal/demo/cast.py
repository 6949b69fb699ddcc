"""The demo's made-up people and projects."""

from dataclasses import dataclass

from django.utils.crypto import salted_hmac

LAB = "Example Lab"
POOL = "demo"
NODES = 4
GPUS_PER_NODE = 8


@dataclass(frozen=True)
class SignIn:
    username: str
    full_name: str
    role: str
    does: str


@dataclass(frozen=True)
class Project:
    path: str
    weight: float
    members: tuple[str, ...]
    # How many GPUs it tends to ask for, as a multiple of its weight, and in jobs of which sizes.
    appetite: float
    sizes: tuple[int, ...]
    # The part of its held time for which its made-up GPU samples are idle.
    idle: float = 0.05


SIGN_INS = [
    SignIn("researcher", "Rita Researcher", "Researcher", "Submit jobs and ask for GPU-hours."),
    SignIn("manager", "Max Manager", "Manager", "Decide requests and see where the hours go."),
    SignIn("oncall", "Olu Oncall", "On-call", "See who holds which GPU, and drain a node."),
]
DIRECTOR = "director"
OTHERS = {
    DIRECTOR: "Dana Director",
    "ada": "Ada Attention",
    "ben": "Ben Batch",
    "cleo": "Cleo Checkpoint",
    "dev": "Dev Dropout",
    "eve": "Eve Epoch",
    "gus": "Gus Gradient",
    "lea": "Lea Layer",
}

# Each program's weight and manager. They leave room for the pending requests.
PROGRAMS = {"language": (16, "manager"), "vision": (10, "manager"), "robotics": (5, "lea")}
PROJECTS = [
    Project("language/pretraining", 8, ("ada", "ben"), appetite=1.7, sizes=(4, 8, 8, 16)),
    Project("language/reasoning", 5, ("researcher", "cleo"), appetite=0.7, sizes=(1, 2, 2, 4)),
    Project("vision/video", 5, ("dev",), appetite=1.8, sizes=(2, 4, 8), idle=0.22),
    Project("vision/depth", 3, ("eve", "researcher"), appetite=0.6, sizes=(1, 1, 2)),
    Project("robotics/grasping", 4, ("gus",), appetite=1.4, sizes=(1, 2, 4)),
]
# Who asks, for what, how many GPUs over how many days, and why.
REQUESTS = [
    ("cleo", "language/reasoning", 2, 14, "Ablations for the rebuttal: six variants, three seeds each."),
    (
        "dev",
        "vision/video",
        4,
        21,
        "Training on clips twice as long. The short-clip model has stopped improving.",
    ),
    ("researcher", "vision/depth", 1, 30, "A nightly evaluation on the new indoor scenes."),
]
OUTCOMES = [
    ("cleo", "language/reasoning", "paper", "Small models that check their own proofs (made up)"),
    ("dev", "vision/video", "model", "Short-clip video model, version 2 (made up)"),
    ("eve", "vision/depth", "data_set", "Indoor scenes with depth (made up)"),
]


def demo_password() -> str:
    """Follows from this install's secret key, so that no two demos share one."""
    return salted_hmac("demo password", "", algorithm="sha256").hexdigest()[:12]
