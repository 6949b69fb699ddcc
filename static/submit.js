// A job without GPUs has other fields. CSS cannot read what is typed, so this tells it.
const gpus = document.querySelector("#job [name=gpus]");
const noteGpus = () => gpus.form.classList.toggle("without-gpus", gpus.valueAsNumber === 0);
if (gpus) {
  gpus.addEventListener("input", noteGpus);
  addEventListener("pageshow", noteGpus);
}
