"""The demo's jobs: real processes that count steps, checkpoint on notice, and resume. Anyone may run them."""

from dataclasses import dataclass

from django.conf import settings

# Plain sh, since these run as `nobody` under root, and that account may not be able to read our Python.
_TRAINING = """\
checkpoint="$GPUPORTAL_CHECKPOINT_DIR/step-$GPUPORTAL_NODE_RANK"
step=$(cat "$checkpoint" 2>/dev/null || echo 0)
save() {{ echo "$step" >"$checkpoint.new" && mv "$checkpoint.new" "$checkpoint"; }}
trap 'save; echo "Notice received. Saved a checkpoint at step $step."; exit 0' TERM INT USR1 USR2
echo "Run $GPUPORTAL_RUN on $CUDA_VISIBLE_DEVICES"
if [ "$step" -gt 0 ]; then echo "Resuming from the checkpoint at step $step."; fi
while [ "$step" -lt {steps} ]; do
  sleep 2 & wait $!
  step=$((step + 1))
  echo "step $step/{steps}"
  if [ -e "$GPUPORTAL_NOTICE_FILE" ]; then kill -TERM $$; fi
done
echo "Finished." && touch "$GPUPORTAL_DONE_FILE"
"""


@dataclass(frozen=True)
class BuiltIn:
    label: str
    command: str


BUILT_IN = {
    "smoke-test": BuiltIn("Smoke test (10 seconds)", _TRAINING.format(steps=5)),
    "evaluate": BuiltIn("Evaluation (30 seconds)", _TRAINING.format(steps=15)),
    "fine-tune": BuiltIn("Fine-tuning (2 minutes)", _TRAINING.format(steps=60)),
    "pretrain": BuiltIn("Pretraining (10 minutes)", _TRAINING.format(steps=300)),
}


def on_offer() -> dict[str, BuiltIn]:
    return BUILT_IN if settings.DEMO else {}
